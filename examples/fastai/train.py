"""A fastai learner on handwritten digits. `python train.py` trains once, without a study."""

import os
from pathlib import Path

import pandas as pd
from fastai.tabular.all import (
    CategoryBlock,
    Normalize,
    TabularDataLoaders,
    accuracy,
    set_seed,
    tabular_learner,
)

import lineal.fastai

# A trial runs in a copy of this folder, so data outside it is found through LINEAL_JOB_DIR.
DATA = Path(os.environ.get("LINEAL_JOB_DIR", Path(__file__).parent), "../data/digits.csv")

set_seed(0)
table = pd.read_csv(DATA)
data = TabularDataLoaders.from_df(
    table,
    procs=[Normalize],
    cont_names=[name for name in table if table[name].std() > 1 and name != "label"],
    y_names="label",
    y_block=CategoryBlock,
    valid_idx=list(range(300)),
    bs=32,
)
learn = tabular_learner(data, layers=[128], metrics=accuracy)
lineal.fastai.fit_one_cycle(learn, 8, 1e-2)  # In place of learn.fit_one_cycle(8, 1e-2).
