import numpy as np
from pytest import approx


def test_the_cost_ratio_is_the_budget_that_the_blend_needs_over_ours():
    from benchmark_cascades import log_cost_ratios

    costs, losses = 2.0 ** np.arange(8), 1 / np.arange(1, 9)
    found = {
        "blend": (costs, losses.__getitem__),
        "twice as cheap": (costs / 2, losses.__getitem__),
        "out of reach": (costs, lambda point: 0.0),
    }
    ratios = log_cost_ratios(found, costs[1:5])
    assert np.exp([*ratios.values()]) == approx([2, 8])
