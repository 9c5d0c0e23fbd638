"""All that the commands tell of a data folder."""

import tempfile
from pathlib import Path


def read_tables(lineal):
    """By command."""
    tables = {}

    def read(*command):
        tables[" ".join(map(str, command))] = rows = lineal.table(*command)
        return rows

    for study in read("list"):
        name = study["study"]
        read("status", name)
        read("decisions", name)
        trials = [trial["trial"] for trial in read("trials", name)]
        if study["score"] is not None:
            read("best", name)
            read("schedule", name)
            trials.append("best")
        for trial in trials:
            read("history", name, trial, "--metric", "*")
            read("history", name, trial, "--metric", "*", "--lineage")
    return tables


def read_texts(lineal):
    """The logs, and the files of the kept checkpoints in hexadecimal."""
    texts = {}
    for study in lineal.table("list"):
        name = study["study"]
        texts[f"logs {name}"] = lineal("logs", name).stdout
        for rank in range(2 * (study["score"] is not None)):
            with tempfile.TemporaryDirectory() as folder:
                lineal("best", name, "--rank", rank, "--output", folder)
                for path in filter(Path.is_file, Path(folder).rglob("*")):
                    texts[f"best {name} {rank} {path.relative_to(folder)}"] = (
                        path.read_bytes().hex()
                    )
    return texts
