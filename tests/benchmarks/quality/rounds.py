"""Trains for the peers, a round at a time, and keeps the checkpoint with the lowest loss."""

import math
import tempfile
from pathlib import Path

from tests.benchmarks.quality import tasks

ROUNDS = 10


class Rounds:
    def begin(self, task, folder):
        """Starts a study."""
        self.task, self.folder, self.training = task, folder, tasks.training(task)
        self.count, self.best, self.best_loss = 0, None, math.inf

    def train(self, seed, params, index, checkpoint):
        """Trains the round `index`, counted from 0. Returns its loss and its checkpoint."""
        first, last = (self.training.steps * end // ROUNDS for end in (index, index + 1))
        output = Path(tempfile.mkdtemp(dir=self.folder))
        loss = self.training.train(seed, params, range(first + 1, last + 1), checkpoint, output)
        self.count += 1
        if loss < self.best_loss:
            self.best, self.best_loss = output, loss
        return loss, output

    def result(self):
        return tasks.score(self.task, self.best, self.best_loss, self.training.meter.take())
