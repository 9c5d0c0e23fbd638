"""The search of examples/fashion_mlp.yaml on Ray Tune. Its argument is the job, as JSON."""

from ray import tune
from ray_search import search, start_ray


class Mlp(tune.Trainable):
    def setup(self, config, job, scores):
        from mlp_torch import Training  # Only the actors pay for importing PyTorch.

        self.training = Training(job)
        self.scores = scores

    def reset_config(self, config):
        self.training.reset()
        return True

    def step(self):
        self.training.train_round(self.config)
        metrics = self.training.evaluate()
        with open(self.scores, "a") as file:
            print(metrics["val_accuracy"], file=file)
        return metrics

    def save_checkpoint(self, folder):
        self.training.save(f"{folder}/state.pt")

    def load_checkpoint(self, folder):
        self.training.load(f"{folder}/state.pt")


job, folder = start_ray()
tune_arguments = {"job": job, "scores": folder / "scores.txt"}
search(Mlp, job, folder, job["perturbation_interval"], tune_arguments)
