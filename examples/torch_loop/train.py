"""A plain PyTorch loop on handwritten digits. `python train.py` trains once, without a study."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils.data import DataLoader, TensorDataset

import lineal.torch

# A trial runs in a copy of this folder, so data outside it is found through LINEAL_JOB_DIR.
DATA = Path(os.environ.get("LINEAL_JOB_DIR", Path(__file__).parent), "../data/digits.csv")
table = torch.from_numpy(np.loadtxt(DATA, delimiter=",", skiprows=1, dtype=np.int64))
training, validation = (TensorDataset(t[:, :-1] / 16, t[:, -1]) for t in (table[300:], table[:300]))

torch.manual_seed(0)
width = lineal.params(width=64)["width"]
dropout = nn.Dropout(0.1)
model = nn.Sequential(nn.Linear(64, width), nn.ReLU(), dropout, nn.Linear(width, 10))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)


def evaluate(batches: Iterable[list[Tensor]]) -> dict[str, Tensor]:
    results = [(model(pixels), labels) for pixels, labels in batches]
    logits, labels = map(torch.cat, zip(*results, strict=True))
    return {
        "val_loss": nn.functional.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(1) == labels).float().mean(),
    }


for step in lineal.torch.steps(
    model,
    optimizer,
    DataLoader(training, batch_size=32, shuffle=True),
    evaluate=evaluate,
    eval_data=DataLoader(validation, batch_size=100),
    epochs=8,
    schedule=CosineAnnealingLR,
    apply={"dropout": lambda p: setattr(dropout, "p", p)},
):
    optimizer.zero_grad()
    for pixels, labels in step.micro_batches():
        step.backward(nn.functional.cross_entropy(model(pixels), labels))
    optimizer.step()

with torch.no_grad():
    model.eval()
    print(evaluate(DataLoader(validation, batch_size=100)))
