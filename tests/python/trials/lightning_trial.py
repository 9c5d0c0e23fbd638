import math

import lightning
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn

import lineal.lightning
from tests.python.trials import probe

METRIC = "val_loss"
RATE_SHARES, DECAY_SHARES = [0.5, 1], [0, 1]


def expected_rate(row, total):
    cosine = (1 + math.cos(math.pi * (row["step"] - 1) / total)) / 2
    return row["learning_rate"] * probe.ramp(row) * cosine


def load(folder):
    model = Classifier.load_from_checkpoint(folder / "model.ckpt").network
    return probe.validation_loss(model), model[-1].weight


class Classifier(lightning.LightningModule):
    def __init__(self, options):
        super().__init__()
        self.save_hyperparameters()
        self.network = probe.network(options)
        self.automatic_optimization = not options.get("manual")

    def loss(self, batch):
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def training_step(self, batch):
        self.log("epoch_number", float(self.current_epoch))
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(probe.groups(self))
        schedules = torch.optim.lr_scheduler
        if self.hparams.options.get("plateau"):
            plateau = schedules.ReduceLROnPlateau(optimizer, factor=0.8, patience=1, threshold=0.5)
            return [optimizer], [{"scheduler": plateau, "monitor": "val_loss"}]
        cosine = schedules.CosineAnnealingLR(optimizer, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": cosine, "interval": "step"}]


def train(options):
    model = Classifier(options)
    plugins, callbacks = [], []
    if options.get("scaler"):
        scaler = torch.amp.GradScaler("cpu", probe.LOSS_SCALE)
        plugins.append(MixedPrecision("16-mixed", "cpu", scaler))
    if "patience" in options:
        stopping = lightning.pytorch.callbacks.EarlyStopping
        callbacks.append(stopping("val_loss", min_delta=100, patience=options["patience"]))
    automatic = model.automatic_optimization
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=options.get("ranks", 1),
        max_epochs=options.get("epochs", 1),
        accumulate_grad_batches=probe.ACCUMULATE if automatic else 1,
        gradient_clip_val=probe.clip(options) if automatic else None,
        plugins=plugins,
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with probe.watching(model.network, options):
        probe.seed(options.get("seed", 0))
        if options.get("plain"):
            trainer.fit(model, *probe.loaders(options))
        else:
            lineal.lightning.fit(trainer, model, *probe.loaders(options))


if __name__ == "__main__":
    probe.main(train)
