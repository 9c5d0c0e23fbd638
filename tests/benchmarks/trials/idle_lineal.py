"""An idle trial. Its argument is the size of a checkpoint in bytes."""

import sys

from idle_state import IdleState, loss

import lineal

state = IdleState(int(sys.argv[1]))
for segment in lineal.segments():
    if segment.checkpoint and not segment.continues:
        state.load(segment.checkpoint)
    rate = segment.params["learning_rate"]
    for step in segment.steps:
        segment.log(step, loss=loss(step, rate))
    state.save(segment.output)
    segment.finish(val_loss=loss(segment.steps[-1], rate))
