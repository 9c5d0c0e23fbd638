"""Data files as people save them, and broken ones."""

import gzip
import io
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.trainer.scripted_worker import TrainerFailed

CLEAN = "length,width,kind\n" + "".join(f"{i * 0.25},{-i % 7},{'abc'[i % 3]}\n" for i in range(30))


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


def idx(array, code=0x08):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.tobytes()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


IMAGES = np.random.default_rng(0).integers(0, 100, (200, 4, 5), np.uint8)
LABELS = np.arange(200, dtype=np.uint8) % 4
IMAGES[np.arange(200), LABELS] += 150


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def refusal(worker):
    with pytest.raises(TrainerFailed) as failure:
        worker.ready()
    assert failure.value.kind == "KIND_INVALID_JOB"
    return str(failure.value)


def test_csv_as_people_save_it_trains_like_the_clean_file(trainer, write):
    clean = trainer(write(CLEAN)).train(3)
    assert clean.data()["columns"] == ["length", "width"]
    assert clean.data()["classes"] == ["a", "b", "c"]
    variants = {
        "spreadsheet": "\ufeff" + quoted(CLEAN).replace("\n", "\r\n") + ",,\r\n",
        "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";\r"),
        "tabs and blank rows": "\n" + CLEAN.replace(",", "\t").replace("\n", "\n \n"),
        "padded and gzipped": gzip.compress(CLEAN.replace(",", " , ").strip().encode()),
    }
    for name, content in variants.items():
        assert trainer(write(content)).train(3).files() == clean.files(), name

    headerless = trainer(write(CLEAN.split("\n", 1)[1])).train(3)
    assert headerless.series["loss"] == clean.series["loss"]


def test_text_columns_and_missing_cells_become_the_inputs_that_the_checkpoint_describes(
    trainer, write
):
    data = write("colour,size,y\nred,1,0\nblue,NA,1\n,5,1\nred,3,0\n")
    validation = write("colour,size,y\nblue,,1\ngreen,7,0\n", "validation")
    result = trainer(data, validation_data=validation).train(2)
    names = ["colour=blue", "colour=red", "size", "size is missing"]
    deviation = np.std([1, 5, 3])
    assert result.data()["columns"] == names
    assert result.data()["input_mean"] == [0, 0, 3, 0]
    assert result.data()["input_scale"] == pytest.approx([1, 1, deviation, 1])

    state = load_file(result.folder / "model.safetensors")
    inputs = np.array([[1, 0, 0, 1], [0, 0, 4 / deviation, 0]])
    hidden = np.maximum(inputs @ state["0.weight"].T + state["0.bias"], 0)
    odds = np.exp(hidden @ state["2.weight"].T + state["2.bias"])
    expected = -np.log(odds[[0, 1], [1, 0]] / odds.sum(1)).mean()
    assert result.scores["raw"]["val_loss"] == pytest.approx(expected, rel=1e-5)


def test_npy_trains_like_idx_and_is_memory_mapped(trainer, write):
    expected = trainer(write(idx(IMAGES)), labels=write(idx(LABELS), "labels")).train(3)
    path = write(npy(IMAGES), "images.npy")
    worker = trainer(path, labels=write(npy(LABELS.astype(np.int64)), "labels.npy"))
    assert worker.train(3).files() == expected.files()
    assert str(path) in Path(f"/proc/{worker.process.pid}/maps").read_text()


def test_text_may_be_a_file_a_folder_or_token_ids(trainer, write, tmp_path):
    gpt = {"model": "gpt", "width": 8, "depth": 1, "heads": 1, "context": 8}
    expected = trainer(write(CLEAN), **gpt).train(2)
    (tmp_path / "texts").mkdir()
    write(CLEAN[:100], "texts/a")
    write(gzip.compress(CLEAN[100:].encode()), "texts/b.gz")
    write(b"\0\0\0\2", "texts/a.dat")
    (tmp_path / "texts" / "link").symlink_to("a")
    assert trainer(tmp_path / "texts", **gpt).train(2).files() == expected.files()

    ids = write(npy(np.arange(301, dtype=np.uint16)), "ids.npy")
    assert trainer(ids, **gpt).train(1).data() == {"vocabulary": 304, "context": 8}
    assert "one window takes 9" in refusal(trainer(write("short", "short"), **gpt))
    assert "token id -1" in refusal(trainer(write(npy(np.arange(-1, 99)), "bad.npy"), **gpt))


def test_target_may_be_any_column_and_hold_any_text(trainer, write):
    text = 'kind,x\n"a, ""b""\nc",1\n10,2\n9.0,3\n9,4\n'
    data = trainer(write(text), target="kind").train(1).data()
    assert (data["columns"], data["classes"]) == (["x"], [9, 10, 'a, "b"\nc'])


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("", {}, "line 1: the file is empty"),
        ("a,y\n", {}, "no examples follow"),
        ("Report\na,y\n1,2\n", {}, "line 1: expected the names of at least two columns"),
        ("a,y\r\n\r\n1,2\r\n1,2,3\r\n", {}, "line 4: has 3 values, but the first row has 2"),
        ("y,a,b\nu,1,2\nv,1\n", {"target": "y"}, "line 3: has 2 values, but the first row has 3"),
        ("red,u\nblue,v\nred,v\n", {}, 'line 1: "red" names a column, and is also a value'),
        ("id,y\n" + "".join(f"n{i},{i % 2}\n" for i in range(30)), {}, "20 different texts"),
        ("a,y\n1,NA\n", {}, 'line 2: "NA" in column "y" is a missing value'),
        ('a,y\n1,"u\nv"\n"1,200",v\n', {}, 'line 4: "1,200" in column "a" is not a plain'),
        ("a;y\n1,5;u\n1.200;v\n", {}, 'line 3: "1.200" in column "a" has another decimal mark'),
        ('a,y\n1,"u\n2,v\n', {}, "line 2: a quote is never closed"),
        (",a,y\n0,1,u\n", {}, "line 1: column 1 has no name"),
        (CLEAN, {"target": "knd"}, '"knd", and 0 columns have that name'),
        (CLEAN, {"task": "regression"}, 'line 2: "a" in column "kind" is not a plain'),
        ("a,y\n1,0.5\n2,1\n", {}, "set `trainer.task` to regression"),
        ("a,y\n1,cat\n2,Cat.\n", {}, '"Cat." and "cat" look like one'),
        ("a,y\n1,u\n2,u\n", {}, "has only one class"),
        (CLEAN.encode("utf-16"), {}, "is not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], {}, "unexpected end of file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_csv_is_refused_with_file_and_cause(trainer, write, content, settings, cause):
    path = write(content)
    message = refusal(trainer(path, **settings))
    assert message.startswith(f"{path}: ")
    assert cause in message


def test_validation_file_with_other_columns_is_refused(trainer, write):
    other = write(CLEAN.replace("length,width", "width,length"), "other")
    assert "inputs differ" in refusal(trainer(write(CLEAN), validation_data=other))


@pytest.mark.parametrize(
    "images",
    [gzip.compress(idx(IMAGES)), idx((IMAGES * 0.5 - 70).astype(">f4"), 0x0D)],
    ids=["gzipped bytes", "floats"],
)
def test_idx_images_are_learnt(trainer, write, images):
    worker = trainer(write(images), labels=write(idx(LABELS), "labels"))
    result = worker.train(60, learning_rate=0.02)
    assert result.data()["classes"] == [0, 1, 2, 3]
    assert result.scores["raw"]["val_accuracy"] == 1


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (idx(IMAGES)[:-1], idx(LABELS), "does not hold the 4000 bytes"),
        (idx(IMAGES), idx(LABELS[:-1]), "has 199 labels for the 200 examples"),
        (idx(LABELS), idx(IMAGES), "has 20 values per example"),
        (CLEAN, idx(LABELS), "is not an IDX file"),
        (npy(IMAGES.T), idx(LABELS), "Fortran order"),
        (npy(IMAGES.astype(np.float16)), idx(LABELS), 'has the type "<f2"'),
        (npy(np.where(LABELS == 2, np.nan, 1)), idx(LABELS), "example 3 holds a value that is not"),
    ],
    ids=["cut short", "too few labels", "swapped", "csv", "fortran", "half", "nan"],
)
def test_bad_array_is_refused_with_the_cause(trainer, write, images, labels, cause):
    assert cause in refusal(trainer(write(images), labels=write(labels, "labels")))
