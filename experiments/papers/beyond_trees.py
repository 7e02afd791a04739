"""Thesis 7: selection from a pool of neural networks, and three ambiguities for regression."""

from common import QUARTERS, start
from sklearn.datasets import make_friedman1

from evoens.datasets import Dataset

LOSSES = ["squared", "log_cosh", "quantile"]


def networks(run):
    results = run.study(
        "networks",
        datasets=run.pick(["cancer"], ["australian", "german", "ionosphere"]),
        pools=[{"learner": "mlp", "size": run.pick(6, 30), "sampling_rate": 0.5}],
        methods=["evolve_trees", "backward:lowest_ensemble_error", "random", "full"],
        sizes=[run.pick(3, 5)],
        split=QUARTERS,
        select_on="training",
        evaluations=run.pick(200, 25_000),
        repeats=run.pick(1, 10, 50),
        measures=["training:ambiguity"],
    )
    scores = ["training:ambiguity", "cross_entropy", "accuracy", "brier"]
    run.table("networks", results.groupby(["dataset", "method"])[scores].mean())


def regression(run):
    generated = Dataset.from_arrays(*make_friedman1(300, random_state=0), task="regression")
    names = ["evolve_trees", "evolve_patterns", "backward:lowest_ensemble_error"]
    budgets = [{"evaluations": run.pick(200, 2000, 25_000)}]
    budgets += [{"evaluations": run.pick(30, 300, 25_000)}, {}]
    methods = [
        {"name": name, "loss": loss, "label": f"{name} {loss}", **budget}
        for name, budget in zip(names, budgets, strict=True)
        for loss in LOSSES
    ]
    scores = [f"{term}:{loss}" for term in ("training:ambiguity", "test:error") for loss in LOSSES]
    results = run.study(
        "regression",
        datasets=[run.pick(generated, "abalone")],
        pools=[{"learner": "tree", "sampling_rate": run.pick([0.1], [0.05, 0.2])}],
        methods=[*methods, "random", "full"],
        sizes=[5],
        split=QUARTERS,
        select_on="training",
        repeats=run.pick(2, 10, 50),
        measures=scores,
    )
    run.table("regression", results.groupby(["rate", "method"])[scores].mean())


def main(run):
    networks(run)
    regression(run)


if __name__ == "__main__":
    main(start(__file__, __doc__))
