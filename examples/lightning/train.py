"""A Lightning module on handwritten digits. `python train.py` trains once, without a study."""

import os
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import lineal.lightning

# A trial runs in a copy of this folder, so data outside it is found through LINEAL_JOB_DIR.
DATA = Path(os.environ.get("LINEAL_JOB_DIR", Path(__file__).parent), "../data/digits.csv")


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        logits = self.layers(batch[0])
        self.log("val_loss", nn.functional.cross_entropy(logits, batch[1]))
        self.log("accuracy", (logits.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), lr=1e-2)
        steps = int(self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def loader(rows: Tensor, shuffle: bool) -> DataLoader[Any]:
    return DataLoader(TensorDataset(rows[:, :-1] / 16, rows[:, -1]), 32, shuffle)


if __name__ == "__main__":
    table = torch.from_numpy(np.loadtxt(DATA, delimiter=",", skiprows=1, dtype=np.int64))
    lightning.seed_everything(0)
    trainer = lightning.Trainer(max_epochs=8, logger=False, enable_checkpointing=False)
    # In place of trainer.fit(...).
    lineal.lightning.fit(
        trainer, Classifier(), loader(table[300:], True), loader(table[:300], False)
    )
