"""The command line and the output folder that the papers' studies share."""

import argparse
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

from evoens import pruning_path
from evoens.measures import score
from evoens.studies import load_results, run_study

SCALES = ("quick", "default", "full")
QUARTERS = {"train": 0.25, "validation": 0.25, "test": 0.5}  # the split of chapters 4 and 5
NO_VALIDATION = {"train": 0.75, "validation": 0, "test": 0.25}  # `folds` overrides the shares
REFERENCE_HELP = """a folder of published figures: thesis_table_5_2.csv (with the columns
sampling_rate, size, method, median_test_cross_entropy), thesis_table_4_2.csv (dataset),
thesis_tables_3_2_and_3_3.csv (measured_on, measure) and paper_accuracy_increments.csv (k)"""


@dataclass
class Run:
    """One invocation of a script."""

    scale: str
    out: Path
    jobs: int
    reference: Path | None

    def pick(self, quick, default, full=None):
        """The value for this scale. Without `full`, the default is the source's own."""
        return (quick, default, default if full is None else full)[SCALES.index(self.scale)]

    def study(self, name, details=False, **keys):
        """Run or resume a study. Its results also get each pool's sampling rate as `rate`."""
        folder = self.out / name
        results = run_study(
            keys, folder, jobs=self.jobs, progress=self.scale != "quick", report=False
        )
        if len(errors := results["error"].dropna()):
            raise SystemExit(f"{len(errors)} cells failed in {folder}, first: {errors.iloc[0]}")
        if details:
            results = load_results(folder, details=True)
        results["rate"] = pool_setting(results, "sampling_rate")
        return results

    def published(self, name):
        """A table of published figures, or None without --reference."""
        return pd.read_csv(self.reference / f"{name}.csv") if self.reference else None

    def table(self, name, table):
        table.to_csv(self.out / f"{name}.csv")
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)

    @contextmanager
    def figure(self, name, rows=1, columns=1, panel=(4, 3)):
        """Yield the axes of a new figure, then save it."""
        figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False)
        figure.savefig(self.out / f"{name}.png", dpi=100)


def pool_setting(results, key):
    """Each cell's value of one of its pool's keys."""
    pools = results.attrs["study"]["pools"]
    return results["pool"].map({pool["label"]: pool[key] for pool in pools})


def score_paths(outcome, methods, curves, loss):
    """Prune on the training rows. For each method, a row per size and a column per curve."""
    scores = {}
    for method in methods:
        path = pruning_path(outcome.pool("training"), method, loss=loss, random_state=outcome.rng())
        columns = [score(outcome.pool(part), [name], path, loss) for part, name in curves]
        scores[method] = np.hstack(columns).round(4)
    return scores


def stack(cells, key):
    """One of the details of several cells, as an array."""
    return np.array([details[key] for details in cells["details"]])


def p_value(differences):
    """Of the two-sided Wilcoxon signed-rank test."""
    return wilcoxon(differences).pvalue if np.any(differences) else 1.0


def start(script, description, argv=None):
    parser = argparse.ArgumentParser(description=description)
    scale = parser.add_mutually_exclusive_group()
    for name, text in [("quick", "a few seconds, with no download"), ("full", "no cuts")]:
        scale.add_argument(f"--{name}", dest="scale", action="store_const", const=name, help=text)
    results = Path(script).resolve().parents[1] / "results"
    parser.add_argument("--out", type=Path, default=results, help="default: experiments/results")
    parser.add_argument("--jobs", type=int, default=1, help="processes; -1 for one per core")
    parser.add_argument("--reference", type=Path, help=REFERENCE_HELP)
    options = parser.parse_args(argv)
    if options.reference and not options.reference.is_dir():
        parser.error(f"--reference: {options.reference} is not a folder")
    if options.reference and options.scale == "quick":
        parser.error("--quick runs on other data than the published figures; drop --reference")
    scale = options.scale or "default"
    out = options.out / Path(script).stem / scale
    out.mkdir(parents=True, exist_ok=True)
    print(f"Tables, figures and stores are in {out}")
    return Run(scale, out, options.jobs, options.reference)
