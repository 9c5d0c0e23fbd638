"""Data files as people save them, and broken ones."""

import gzip
import struct

import numpy as np
import pytest

from tests.trainer.scripted_worker import TrainerFailed

CLEAN = "length,width,kind\n" + "".join(f"{i * 0.25},{-i % 7},{'abc'[i % 3]}\n" for i in range(30))


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


def idx(array, code=0x08):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.tobytes()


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
    assert headerless.series == clean.series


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
        ("a,b,y\n1,2,u\n1,,v\n", {}, 'line 3: "" in column "b" is a missing value'),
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
    ],
    ids=["cut short", "too few labels", "swapped", "csv"],
)
def test_bad_idx_is_refused_with_the_cause(trainer, write, images, labels, cause):
    assert cause in refusal(trainer(write(images), labels=write(labels, "labels")))
