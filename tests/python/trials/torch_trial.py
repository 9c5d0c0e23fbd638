import itertools

import torch
from torch import nn

import lineal.torch
from tests.python.trials import probe

METRIC = "val_loss"
RATE_SHARES, DECAY_SHARES = [0.5, 1], [0, 1]


def expected_rate(row, total):
    return row["learning_rate"] * probe.ramp(row) * (total - row["step"] + 1) / total


def load(folder):
    model = probe.network({})
    model.load_state_dict(torch.load(folder / "model.pt"))
    return probe.validation_loss(model), model[-1].weight


def schedule(optimizer, total):
    return torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total)


def train(options):
    model = probe.network(options)
    data, valid = probe.loaders(options)
    if "ranks" in options:
        torch.distributed.init_process_group("gloo")
        sampler = torch.utils.data.DistributedSampler(data.dataset)
        data = torch.utils.data.DataLoader(data.dataset, probe.BATCH, sampler=sampler)
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(probe.groups(model))
    scaler = torch.amp.GradScaler("cpu", probe.LOSS_SCALE, enabled=options.get("scaler", False))

    def loss(batch):
        return nn.functional.cross_entropy(model(batch[0]), batch[1])

    def evaluate(batches):
        return {"val_loss": torch.stack([loss(batch) for batch in batches]).mean()}

    def update():
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), probe.clip(options))
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    with probe.watching(model, options):
        probe.seed(options.get("seed", 0))
        if options.get("plain"):
            scheduler = schedule(optimizer, options["epochs"] * probe.STEPS_PER_EPOCH)
            for _ in range(options["epochs"]):
                for batches in itertools.batched(data, probe.ACCUMULATE):
                    for batch in batches:
                        (loss(batch) / probe.ACCUMULATE).backward()
                    update()
                    scheduler.step()
            return
        for step in lineal.torch.steps(
            model,
            optimizer,
            data,
            evaluate=evaluate,
            eval_data=valid,
            epochs=options.get("epochs"),
            accumulate=probe.ACCUMULATE,
            schedule=schedule,
            scaler=scaler,
        ):
            for batch in step.micro_batches():
                step.backward(loss(batch))
            update()


if __name__ == "__main__":
    probe.main(train)
