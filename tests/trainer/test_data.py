"""Data files as people save them, and broken ones."""

import gzip
import io
import struct
import unicodedata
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
        "Excel's Unicode text": CLEAN.replace(",", "\t").replace(".", ",").encode("utf-16"),
        "titles": 'sep=;\n"Sizes, 2024";;\n# By a, b\n\n' + CLEAN.replace(",", ";"),
        "empty columns": "".join(f",{row.replace(',', ',,')},\n" for row in CLEAN.splitlines()),
        "column without values": "note," + CLEAN.strip().replace("\n", "\n,"),
        "units": CLEAN.replace("\n", "\ncm,mm,\n", 1).replace(",", "|"),
        "totals": CLEAN + "108.75,90,Summe\n",
        "two files joined": CLEAN.replace("\n5.0", "\n\ufefflength,width,kind\n5.0"),
    }
    for name, content in variants.items():
        assert trainer(write(content)).train(3).files() == clean.files(), name

    headerless = trainer(write(CLEAN.split("\n", 1)[1])).train(3)
    assert headerless.series["loss"] == clean.series["loss"]


def test_rows_that_are_left_out_are_named_in_the_log(trainer, write, capfd):
    trainer(write("Sizes\n\n" + CLEAN.replace("\n", "\ncm,mm,\n", 1))).ready()
    remarks = [line.split(": ", 1)[1] for line in capfd.readouterr().err.splitlines()]
    assert remarks == ["line 1: left out, as a title", "line 4: left out, as units"]


def test_text_in_another_unicode_form_is_the_same_name_class_or_category(trainer, write):
    header, first, second = "ville,x,qualité\n", "São Paulo,-1,café\n", "ガス,10,m²\n"
    clean = trainer(write(header + 3 * (first + second)), target="qualité").train(2)
    assert clean.data()["classes"] == ["café", "m²"]
    mixed = unicodedata.normalize("NFD", header + first + second) + first + second
    mixed += "São\xa0Paulo\u200b,\N{MINUS SIGN}1,\uff43\uff41\uff46é\nｶﾞｽ,\uff11\uff10,\u3000m²\n"
    for target in "qualité", unicodedata.normalize("NFD", "qualité"):
        assert trainer(write(mixed), target=target).train(2).files() == clean.files()


def test_path_is_never_a_pattern_and_lines_are_counted_through_a_long_file(trainer, write):
    text = "a,y\n" + '1,"u\r\nv"\n\n2,w\n' * 3000
    assert "line 12002: " in refusal(trainer(write(text + "oops,w\n", "it's [a]*.csv")))
    assert "line 12002: a quote" in refusal(trainer(write(text + '3,"w\n4,w\n')))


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
    assert trainer(write("\ufeff" + CLEAN, "marked"), **gpt).train(2).files() == expected.files()
    (tmp_path / "texts").mkdir()
    write(CLEAN[:100].encode("utf-16"), "texts/a")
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
    assert trainer(write('size in 1";y\n1;u\n2;v\n')).train(1).data()["columns"] == ['size in 1"']


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("", {}, "line 1: the file is empty"),
        ("a,y\n", {}, "no examples follow"),
        ("a y\n1 2\n", {}, "line 1: expected at least two columns"),
        ("Date,2024\na,b,y\n1,2,u\n", {}, "line 2: has 3 values, but line 1 has 2. Remove any"),
        (CLEAN + "30 rows\n", {}, "line 32: has 1 value, but line 1 has 3. Remove any notes"),
        (CLEAN + "1,2,a\n" * 99 + "1," * 20, {}, "line 131: has more than 10 values"),
        ("a,y\r\n\r\n1,2\r\n1,2,3\r\n", {}, "line 4: has 3 values, but line 1 has 2"),
        ("y,a,b\nu,1,2\nv,1\n", {"target": "y"}, "line 3: has 2 values, but line 1 has 3"),
        ("red,u\nblue,v\nred,v\n", {}, 'line 1: "red" names a column, and is also a value'),
        ("id,y\n" + "".join(f"n{i},{i % 2}\n" for i in range(30)), {}, "20 different texts"),
        ("a,y\n1,NA\n", {}, 'line 2: "NA" in column "y" is a missing value'),
        ('a,y\n1,"u\nv"\n"1,200",v\n', {}, 'line 4: "1,200" in column "a" may have decimals'),
        ("a;y\n7;u\n1.200;v\n", {}, 'line 3: "1.200" in column "a" may have decimals or'),
        ("a,y\n5%,u\n$6,v\n", {}, 'line 2: "5%" in column "a" is not a plain'),
        ("a,y\n1,u\n10²,v\n", {}, 'line 3: "10²" in column "a" is not a plain'),
        ("a,y\noops,u\n1,v\n", {}, 'line 2: "oops" in column "a" is not a plain'),
        ("a;y\n1,5;u\n1.200;v\n", {}, 'line 3: "1.200" in column "a" has another decimal mark'),
        ('a,y\n1,"u\n2,v\n', {}, "line 2: a quote is never closed"),
        ('a,y\n"1\n",u\n\n2,"v', {}, "line 5: a quote is never closed"),
        ('a,y\n1,"u"v\n', {}, "line 2: a quote is never closed, or text follows"),
        (",a,y\n0,1,u\n", {}, "line 1: column 1 has no name"),
        (CLEAN, {"target": "knd"}, '"knd", and 0 columns have that name'),
        (CLEAN, {"task": "regression"}, 'line 2: "a" in column "kind" is not a plain'),
        ("a,y\n1,0.5\n2,1\n", {}, "set `trainer.task` to regression"),
        ("a,y\n1,cat\n2,Cat.\n", {}, 'line 3: "Cat." in column "y" looks like "cat"'),
        ("a,y\nfig,u\n\ufb01g,v\n", {}, 'line 3: "\ufb01g" in column "a" looks like "fig"'),
        ("a,y\n1,u\n2,u\n", {}, 'the target, column "y", has only one class'),
        (CLEAN.encode("utf-16-le"), {}, "line 1: has a zero byte"),
        ("a,y\n1,u\n2,é\n".encode("cp1252"), {}, "line 3: the byte 0xe9 is not UTF-8"),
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


def test_validation_file_that_spells_a_class_differently_is_refused(trainer, write):
    worker = trainer(write("a,y\n1,low\n2,high\n"), validation_data=write("a,y\n3,low.", "other"))
    assert 'other: line 2: "low." in column "y" looks like "low"' in refusal(worker)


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
