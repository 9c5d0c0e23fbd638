"""Real text that needs no download: the language reference that comes with Python."""

from pydoc_data.topics import topics

import torch

LAYERS, WIDTH, HEADS, CONTEXT, BATCH_SIZE, VOCABULARY = 4, 128, 4, 64, 12, 256


def windows(length):
    """The text's bytes, as rows of `length`."""
    tokens = torch.tensor(list("".join(topics.values()).encode()))
    return tokens.unfold(0, length, length)
