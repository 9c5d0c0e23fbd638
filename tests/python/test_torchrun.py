"""Trials that are several processes, on gloo."""

import pytest
from pytest import approx

from lineal import Client
from tests.python import studies

TORCHRUN = "GLOO_SOCKET_IFNAME=lo torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2"


@pytest.mark.parametrize("framework", ["torch", "huggingface", "lightning"])
def test_ranks_stay_equal_and_a_swapped_trial_goes_on_where_it_was(lineal, framework):
    updates = studies.run(
        lineal,
        framework,
        {"ranks": 2},
        launcher=TORCHRUN,
        population=3,
        epochs=3,
        perturbation_interval=2 / 3,
        average_weights=True,
        **studies.NEVER_REPLACED,
    )

    first, second = ([u for u in updates if u["rank"] == rank] for rank in (0, 1))
    assert len(first) == 3 * 9, "two ranks halve the steps per epoch"
    assert [u["after"] for u in first] == [u["after"] for u in second]
    assert studies.switches(first) >= 8
    reached = {(u["step"], u["after"]) for u in first}
    assert all((u["step"] - 1, u["before"]) in reached for u in first if u["step"] > 1)
    history = lineal.table("history", "study", 0)
    assert [row["step"] for row in history] == list(range(1, 10))
    assert history[0]["samples_per_second"] == approx(16 * history[0]["steps_per_second"])


def test_a_second_rank_that_runs_out_of_memory_halves_the_batch_of_all(lineal):
    options = {"ranks": 2, "splittable": True, "fits": 2, "tight_rank": 1}
    updates = studies.run(lineal, "torch", options, launcher=TORCHRUN, population=1, epochs=1)
    status = Client(lineal.home).status("study")
    assert (status.max_micro_batch_size, status.max_eval_batch_size) == (2, 2)
    # Step 1 is trained again after its evaluation has run out of memory.
    assert sorted(update["step"] for update in updates) == [1, 1, 1, 1, 2, 2, 3, 3]
