"""Turns the public data into training, validation and test sets, once, in the cache folder.

Fashion-MNIST is by Zalando Research. The text is that of Debian's `fortunes`, by its authors.
"""

import gzip
import random
from pathlib import Path

import numpy as np
import torch

from tests.benchmarks import installs

FOLDER = installs.CACHE / "quality" / "data"
PRETRAINED = "google/bert_uncased_L-2_H-128_A-2"
TOPICS = ("computers", "definitions", "men-women", "politics", "science", "songs-poems", "work")
CONTEXT = 32
TOKENS = 20


def load(name):
    """By the name of the split: inputs and labels."""
    return torch.load(FOLDER / f"{name}.pt")


def split(inputs, labels, validation, test):
    sizes = {"test": test, "validation": validation, "train": len(inputs) - validation - test}
    parts = (tensor.split(list(sizes.values())) for tensor in (inputs, labels))
    return {name: (x.clone(), y.clone()) for name, x, y in zip(sizes, *parts, strict=True)}


def images():
    """At half the resolution. The test set is the official one."""

    def read(kind, header_bytes):
        paths = (installs.fashion_mnist() / f"{part}-{kind}-ubyte.gz" for part in ("t10k", "train"))
        raw = b"".join(gzip.decompress(path.read_bytes())[header_bytes:] for path in paths)
        return torch.tensor(np.frombuffer(raw, np.uint8))

    pixels = torch.nn.functional.avg_pool2d(read("images-idx3", 16).view(-1, 1, 28, 28) / 255, 2)
    pixels = (pixels - pixels.mean()) / pixels.std()
    return split(pixels, read("labels-idx1", 8).long(), validation=2000, test=10000)


def fortunes():
    """Pairs of a text and the index of its topic, shuffled, each text once."""
    folder = installs.debian_data("fortunes", Path("/usr/share/games/fortunes"))
    topics = {
        " ".join(text.split()): index
        for index, topic in enumerate(TOPICS)
        for text in (folder / topic).read_text().split("\n%\n")
        if text.strip()
    }
    return random.Random(0).sample(list(topics.items()), len(topics))


def characters():
    """The 64 commonest characters; the rest count as one more."""
    text = "\n".join(text for text, _ in fortunes())
    common = sorted(set(text), key=lambda character: (-text.count(character), character))[:64]
    codes = {character: code for code, character in enumerate(common)}
    rows = torch.tensor([codes.get(character, 64) for character in text])
    rows = rows.unfold(0, CONTEXT + 1, CONTEXT + 1)
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    return split(rows[:, :-1], rows[:, 1:], validation=256, test=2048)


def topics():
    """Also saves the pretrained model, without the embeddings of tokens that the text lacks."""
    from transformers import BertModel, BertTokenizer

    texts, labels = zip(*fortunes(), strict=True)
    tokenizer = BertTokenizer.from_pretrained(PRETRAINED)
    encoded = tokenizer(list(texts), max_length=TOKENS, truncation=True, padding="max_length")
    used, tokens = torch.tensor(encoded["input_ids"]).unique(return_inverse=True)
    model = BertModel.from_pretrained(PRETRAINED)
    kept = model.get_input_embeddings().weight.detach()[used]
    model.set_input_embeddings(torch.nn.Embedding.from_pretrained(kept, padding_idx=0))
    model.config.vocab_size = len(used)
    model.save_pretrained(FOLDER / "bert")
    return split(tokens, torch.tensor(labels), validation=256, test=1500)


def prepare():
    FOLDER.mkdir(parents=True, exist_ok=True)
    for make in images, characters, topics:
        path = FOLDER / f"{make.__name__}.pt"
        if not path.exists():
            torch.save(make(), path.with_suffix(".new"))
            path.with_suffix(".new").rename(path)
