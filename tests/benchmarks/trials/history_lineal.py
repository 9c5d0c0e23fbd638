"""Logs four numbers at each step, and trains nothing."""

from random import random

import lineal

for segment in lineal.segments():
    for step in segment.steps:
        segment.log(step, loss=random(), lr=segment.rate(step), grad_norm=random(), speed=random())
    segment.finish(val_loss=random())
