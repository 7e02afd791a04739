"""Test score against linked flash on a Cortex-M0, for the format "embedded" and its rivals.

Needs the named data sets (see docs/data.md), LightGBM, emlearn, and Debian's gcc-arm-none-eabi,
libnewlib-arm-none-eabi, gcc-avr, avr-libc and simavr. Each result is kept under --out, so a run
resumes where it stopped; delete the folder `evoens` there after a change to the search.
"""

import argparse
from contextlib import ExitStack, suppress
from functools import cache
from itertools import product
from pathlib import Path
from unittest import mock

import device_rivals
import devices
import numpy as np
import pandas as pd
from benchmark_compression import SETS, geometric_mean, kept
from compression_rivals import compressed, predict, scores, show, split
from device_rivals import score
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from packed_lightgbm import flash_of, packed_lightgbm
from threadpoolctl import threadpool_limits

from evoens.models.export.formats import serialise
from evoens.shrinking.compress import device_search, split_search
from evoens.shrinking.compress.label_forest import default_model
from evoens.trees.sums.prices import Bill

NAMES = [name for kind, names in SETS.items() for name in names if "generated" not in kind]
BUDGETS = 256, 512, 1024, 2048, 4096, 8192
SPARE = 320, 384, 608  # also fitted, as `max_bytes` allows for the ATmega's longer code
COLOURS = {
    "evoens": "#0072B2",
    "LightGBM, packed": "#E69F00",
    "emlearn": "#009E73",
    "linear": "#777777",
    "network": "#CC79A7",
}
_WORTH = Bill.worth
ABLATIONS = {
    "no evolution": [(split_search, "evolve", lambda start, *_: start)],
    "blind to sharing": [
        (split_search, "_THRIFT", 0),
        (Bill, "worth", lambda bill, extra: np.sign(_WORTH(bill, extra))),
    ],
}


@cache
def teacher(name, seed):
    """The forest that a fit makes if it is given no model. Passing it saves the time of a trial."""
    data = split(name, seed)
    forest = default_model("classification" if data.n_classes else "regression", data.training[0])
    key = next(key for key in forest.get_params() if key.endswith("random_state"))
    return forest.set_params(**{key: seed}).fit(*data.training)


def fit(name, seed, budget):
    settings = {"max_bytes": budget, "format": "embedded", "use_labels": True}
    return compressed(teacher(name, seed), split(name, seed), seed, **settings)


def evolved(name, seed, budgets):
    """The model that is fitted for each budget, and the whole front of the largest."""
    data, table, unrounded = split(name, seed), [], {}
    X, y = data.test

    def remember(model, scales, original=device_search.round_thresholds):
        unrounded[model.trees.n_leaves] = model
        return original(model, scales)

    for budget in budgets:
        with mock.patch.object(device_search, "round_thresholds", remember), suppress(ValueError):
            front = list(fit(name, seed, budget).front_)  # several classes do not fit 256 bytes
            for small in front if budget == max(budgets) else front[-1:]:
                model, output = small._small.model, predict(small, X)
                table.append(
                    {
                        "max_bytes": budget if small is front[-1] else np.nan,
                        "leaves": small.n_leaves_,
                        "flash": flash_of(model),
                        "validation": score(predict(small, data.validation[0]), data.validation[1]),
                        "test": score(output, y),
                        "loss": scores(output, y)["loss"],
                        "unrounded": scores(unrounded[small.n_leaves_].predict(X), y)["loss"],
                        "cycles": cycles(small, X).mean() if small.n_leaves_ == 64 else np.nan,
                    }
                )
    teacher.cache_clear()
    return pd.DataFrame(table)


def ablated(name, seed, budget):
    """The test loss without each part of the search."""
    (X, y), losses = split(name, seed).test, {}
    for title, patches in ABLATIONS.items():
        with ExitStack() as stack:
            for patch in patches:
                stack.enter_context(mock.patch.object(*patch))
            losses[title] = scores(predict(fit(name, seed, budget), X), y)["loss"]
    teacher.cache_clear()
    return losses


def by_default(name, seed, budget, n_leaves):
    """Plain calls, with nothing chosen on validation rows; and the float header for comparison."""
    data = split(name, seed)
    (X, y), found = data.test, {}
    small = compressed(None, data, seed, max_bytes=budget, format="embedded")
    found[f"max_bytes={budget}", "score"] = score(predict(small, X), y)
    found[f"max_bytes={budget}", "leaves"] = small.n_leaves_
    sources = {f"max_bytes={budget}": label_source(small)}
    small = compressed(None, data, seed, max_leaves=n_leaves, format="embedded")
    sources[f"{n_leaves} leaves"] = label_source(small)
    found[f"{n_leaves} leaves", "cycles"] = cycles(small, X).mean()
    found[f"{n_leaves} leaves", "most cycles"] = cycles(small, X).max()
    header = serialise(small._small.model, "c").decode()
    for title, body in [
        ("floats, model_label", "return model_label(x);"),
        (
            "floats, model_predict",
            "double p[MODEL_CLASSES]; model_predict(x, p); return p[1] > 0.5;",
        ),
    ]:
        sources[title] = f"{header}\nint run(const float *x) {{ {body} }}"
        found[title, "cycles"] = devices.simulate(sources[title], X[:200].to_numpy())[:, 0].mean()
    for (title, source), target in product(sources.items(), devices.TARGETS):
        found[title, target] = devices.link(source, target).flash
    return pd.Series(found)


def label_source(small):
    model = small._small.model
    return devices.label_call(serialise(model, "embedded").decode(), model.classes is None)


def cycles(small, X):
    return devices.simulate(label_source(small), small.to_integers(X[:200]))[:, 0]


def best_within(candidates, budget):
    """The test score of the candidate that is best on validation rows, of those that fit."""
    fitting = candidates[candidates["flash"] <= budget]
    return fitting["test"][fitting["validation"].idxmax()] if len(fitting) else np.nan


def flash_needed(candidates, wanted):
    """The least budget whose choice reaches a test score, or else the most tried; and which."""
    sizes = sorted(candidates["flash"])
    enough = [size for size in sizes if best_within(candidates, size) >= wanted]
    return (enough[0], True) if enough else (sizes[-1], False)


class Bench:
    """The settings of a run, and its store of results."""

    def __init__(self, options):
        self.out, quick = options.out, options.quick
        self.names = ["quick"] if quick else options.sets or NAMES
        self.seeds = range(1 if quick else options.splits)
        self.budgets = (300,) if quick else BUDGETS
        self.usual, self.example = (300, "quick") if quick else (1024, "magic")
        self.picture = options.picture or self.out / "embedded.png"
        self.runs, self.few_leaves = list(product(self.seeds, self.names)), 4 if quick else 64

    def ours(self, name, seed):
        spare = [budget for budget in SPARE if budget < max(self.budgets)]
        return kept(self.out / "evoens", evolved, name, seed, budgets=[*spare, *self.budgets])

    def candidates(self, name, seed):
        folder = self.out / "rivals"
        return {
            "evoens": self.ours(name, seed),
            "LightGBM, packed": kept(folder, packed_lightgbm, name, seed, budgets=self.budgets),
            "emlearn": kept(folder, device_rivals.emlearn_forests, name, seed),
            "linear": kept(folder, device_rivals.linear_8_bit, name, seed),
            "network": kept(folder, device_rivals.network_8_bit, name, seed),
        }

    def curves(self):
        """Mean test scores by set and budget; NaN where a method does not fit on every split."""
        found = {
            (name, budget, seed): {key: best_within(own, budget) for key, own in methods.items()}
            for seed, name in self.runs
            for methods in [self.candidates(name, seed)]
            for budget in self.budgets
        }
        by_split = pd.DataFrame(found).T.groupby(level=[0, 1], sort=False)
        return by_split.agg(lambda values: values.mean(skipna=False))


def rivals(bench):
    curves = bench.curves()
    show("Test AUC, accuracy or R2", curves, 3)
    winners = curves.dropna(how="all").idxmax(axis=1)
    show("The sets that each method wins", winners.groupby(level=1).value_counts().unstack())
    found = []
    for (seed, name), budget in product(bench.runs, bench.budgets):
        methods = bench.candidates(name, seed)
        if not np.isnan(ours := best_within(methods["evoens"], budget)):
            theirs, is_reached = flash_needed(methods["emlearn"], ours)
            found.append(
                (name, budget, theirs / flash_needed(methods["evoens"], ours)[0], is_reached)
            )
    table = pd.DataFrame(found, columns=["set", "budget", "ratio", "reached"])
    means = table.pivot_table("ratio", "set", "budget", geometric_mean, margins=True)
    show("The flash that emlearn needs for our test score, over ours", means, 1)
    print(f"median {table['ratio'].median():.1f}; reached in {table['reached'].mean():.0%}")


def costs(bench):
    table = pd.concat({(name, seed): bench.ours(name, seed) for seed, name in bench.runs})
    chosen = table[table["max_bytes"].isin(bench.budgets)]
    added = 100 * (chosen["loss"] / chosen["unrounded"] - 1)
    show("Per cent of test loss added by rounding", added.describe(), 3)
    shares = chosen["flash"] / chosen["max_bytes"]
    show("Flash over max_bytes", shares.groupby(chosen["max_bytes"]).describe())
    each = {
        "bytes a leaf at 256": table["flash"][table["leaves"] == 256] / 256,
        "cycles at 64 leaves": table["cycles"],
    }
    by_set = pd.DataFrame({title: part.groupby(level=0).mean() for title, part in each.items()})
    show(f"By set; the medians are {by_set.median().round(2).tolist()}", by_set)


def search(bench):
    found = {}
    for seed, name in bench.runs:
        loss = bench.ours(name, seed).set_index("max_bytes")["loss"][bench.usual]
        without = kept(bench.out / "evoens", ablated, name, seed, bench.usual)
        found[name, seed] = pd.Series(without) / loss
    ratios = pd.DataFrame(found).T.groupby(level=0).agg(geometric_mean)
    show(f"Test loss over the whole search's, at {bench.usual} bytes", ratios, 3)
    show("Medians over sets", ratios.median(), 3)


def example(bench):
    keys = [(bench.example, seed, bench.usual, bench.few_leaves) for seed in bench.seeds]
    runs = [kept(bench.out / "evoens", by_default, *key) for key in keys]
    table = pd.concat(runs, axis=1).sort_index()
    show(f"On {bench.example}", table.assign(mean=table.mean(axis=1)), 4)


def picture(bench):
    curves = bench.curves()
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    for ax, name in zip(figure.subplots(3, 4, sharex=True).flat, bench.names, strict=False):
        for method, colour in COLOURS.items():
            width = 2.2 if method == "evoens" else 1.2
            ax.plot(curves.loc[name, method], ".-", color=colour, linewidth=width, label=method)
        measure = {0: "R²", 2: "AUC"}.get(split(name, 0).n_classes, "accuracy")
        ax.set_title(f"{name}: {measure}", loc="left", fontsize=10)
        ax.set_xscale("log")
        ax.set_xticks([256, 1024, 8192], ["256 B", "1 kB", "8 kB"])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Linked flash on a Cortex-M0")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(bench.picture, dpi=110)


PARTS = {part.__name__: part for part in (rivals, costs, search, example, picture)}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", choices=NAMES)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results/embedded")
    parser.add_argument("--picture", type=Path, help="such as docs/images/embedded.png")
    parser.add_argument("--quick", action="store_true", help="one small generated set, as a test")
    options = parser.parse_args(arguments)
    with threadpool_limits(1):
        for part in options.only:
            PARTS[part](Bench(options))


if __name__ == "__main__":
    main()
