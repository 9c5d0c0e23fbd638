"""A search over idle trials on Ray Tune. Arguments: the job, and the checkpoint's size."""

import sys

from idle_state import IdleState, loss
from ray import tune
from ray_search import search, start_ray


class Idle(tune.Trainable):
    def setup(self, config, size_bytes):
        self.state = IdleState(size_bytes)

    def reset_config(self, config):
        return True

    def step(self):
        return {"val_loss": loss(self.iteration + 1, self.config["learning_rate"])}

    def save_checkpoint(self, folder):
        self.state.save(folder)

    def load_checkpoint(self, folder):
        self.state.load(folder)


search(Idle, *start_ray(), steps_per_report=1, arguments={"size_bytes": int(sys.argv[2])})
