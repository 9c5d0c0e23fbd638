"""A study's progress bar, for a terminal or a notebook."""

import sys

from tqdm.auto import tqdm

from lineal._client.records import Study


class Progress:
    def __init__(self, name: str, shown: bool) -> None:
        self._bar = tqdm(desc=name, unit="step", disable=not shown, miniters=0)
        self._shown = shown
        self._notes = 0

    def show(self, study: Study) -> None:
        if not self._shown:
            return
        for note in study.notes[self._notes :]:
            self._bar.write(f"Note: {note}", file=sys.stderr)
        self._notes = len(study.notes)
        if study.planned_steps and self._bar.total is None:
            self._bar.reset(study.planned_steps)
            self._bar.initial = self._bar.last_print_n = self._bar.n = study.trained_steps
        self._bar.total = study.planned_steps or None
        facts = [f"best {study.metric} {study.best.score:.5g}"] if study.best else []
        if study.failed_attempts:
            facts.append(f"{study.failed_attempts} failed attempts")
        idle = not study.running_segments and not study.has_ended
        if idle and study.reason:
            facts.append(study.reason)
        self._bar.set_postfix_str(", ".join(facts), refresh=False)
        self._bar.update(study.trained_steps - self._bar.n)
        if idle:  # No further change may come to show it.
            self._bar.refresh()

    def close(self) -> None:
        self._bar.close()
