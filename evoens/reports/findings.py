"""Compares the methods in each setting of a study, and lists what limits the comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from evoens.fronts.comparison import INDICATORS
from evoens.plots.tables import Methods
from evoens.plots.words import cost_is_nodes
from evoens.reports.conditions import head_starts
from evoens.reports.pairing import SPLIT, Paired, Question, complete_splits, settings
from evoens.reports.significance import CorrectedTTest, PairedTest
from evoens.reports.statistics import best_first, rank
from evoens.reports.wording import counted, listed
from evoens.store.front_indicators import BY_METHODS

MAX_SETTINGS = 60


@dataclass(frozen=True)
class Setting:
    """The comparison of methods within one pool and size."""

    title: str
    keys: dict[str, Any]  # its pool, size and perhaps basis
    rows: pd.DataFrame
    question: Question
    paired: Paired  # best first
    ranking: pd.DataFrame
    methods: Methods
    study: dict[str, Any]

    @property
    def metric(self) -> str:
        return self.question.metric

    @property
    def scores(self) -> pd.DataFrame:
        return self.paired.scores

    @property
    def of_fronts(self) -> bool:
        return self.metric in INDICATORS and "points" in self.rows

    @property
    def over_datasets(self) -> bool:
        return bool(self.scores.index.nlevels == 1)

    @property
    def repeats_itself(self) -> bool:
        """Whether some of the scores are on the same test rows."""
        return len(self.paired.observed) < len(self.scores)

    @property
    def unit(self) -> str:
        if self.over_datasets:
            return "distinct data set" if self.repeats_itself else "data set"
        if self.rows["fold"].any():
            return "fold"
        return "split" if self.repeats_itself else "repeat"

    @property
    def units(self) -> str:
        units = counted(len(self.paired.observed), self.unit)
        if self.over_datasets or not self.repeats_itself:
            return units
        return f"{counted(len(self.scores.index.unique('repeat')), 'repeat')} of {units}"

    @property
    def best(self) -> list[str]:
        """The methods that share the first place."""
        ranks = self.ranking["mean_rank"]
        return list(self.ranking["method"][ranks == ranks.min()])

    @property
    def named_control(self) -> str | None:
        return self.question.control if self.question.control in self.scores else None

    @property
    def too_few(self) -> bool:
        return self.paired.too_few

    @cached_property
    def medians(self) -> pd.DataFrame:
        """Of each numeric column by method, best first, over the splits that were ranked."""
        splits = complete_splits(self.rows, self.metric).index
        rows = self.rows[pd.MultiIndex.from_frame(self.rows[SPLIT]).isin(splits)]
        numbers = rows.select_dtypes("number").astype(float)
        by_dataset = numbers.groupby([rows["method"], rows["dataset"]]).median()
        return by_dataset.groupby("method").median().reindex(self.scores.columns)

    @cached_property
    def size_column(self) -> str:
        """What best says how large a model is. Costs come before nodes where they differ."""
        candidates = ["nodes", "cost"] if cost_is_nodes(self.rows).all() else ["cost", "nodes"]
        known = self.rows.reindex(columns=candidates).notna().mean()
        return next((name for name in candidates if known[name] >= 0.5), "members")

    def with_role(self, role: str) -> list[str]:
        return [label for label in self.scores if self.methods.role(label) == role]

    def label_of(self, name: str) -> str | None:
        """What a built-in method is called here, if it is ranked."""
        entries = self.study.get("methods", [])
        labels = [entry["label"] for entry in entries if entry.get("name") == name]
        return next((label for label in (*labels, name) if label in self.scores), None)

    @property
    def whole_pool(self) -> str | None:
        return self.label_of("full")

    @property
    def objectives(self) -> list[str]:
        """Those of its fronts: the study's, unless their `basis` tells of a problem's own."""
        named = list(self.study.get("objectives") or ())
        basis = next(iter(self.rows["basis"].dropna()), ", ".join(named))
        return named if basis.startswith(", ".join(named)) else basis.split("; ")[0].split(", ")

    def in_ranked_order(self, table: pd.DataFrame) -> list[str]:
        """The methods of a table, with any that are not ranked here last."""
        present = list(table["method"].unique())
        return [label for label in dict.fromkeys([*self.scores, *present]) if label in present]

    def leading(self, table: pd.DataFrame, most_of_role: dict[str, int]) -> list[str]:
        """The best few methods of each role that are in the table, and all the user's own."""
        ranked, methods = self.in_ranked_order(table), self.methods
        shown = [label for label in ranked if methods.is_own(label)]
        for role, most in most_of_role.items():
            shown += [m for m in ranked if methods.role(m) == role and m not in shown][:most]
        return shown


def compare(results: pd.DataFrame) -> tuple[list[Setting], list[str]]:
    """The first settings that have any scores, and what is amiss with the whole study."""
    question, methods = Question.of(results), Methods.of(results)
    study = results.attrs.get("study", {})
    groups = list(islice(settings(results, question.metric), MAX_SETTINGS + 1))
    several_pools = results["pool"].nunique() > 1
    found = []
    for keys, rows in groups[:MAX_SETTINGS]:
        if not (paired := question.pair(rows)).scores.empty:
            paired = best_first(paired)
            ranking, title = rank(paired, question.control), _title(keys, several_pools)
            found.append(Setting(title, keys, rows, question, paired, ranking, methods, study))
    caveats = [*_missing_scores(results, found), *_limits_of_tests(found)]
    caveats += [*_limits_of_scales(results), *_overspent(results)]
    selected_on = {notes.get("select_on") for notes in methods.notes.values()} - {None}
    if study.get("objectives") and len(selected_on) > 1:
        caveats.append(
            "The methods select on different rows, so only their indicators on test rows compare."
        )
    if any("basis" in setting.keys for setting in found):
        caveats.append(
            "Fronts of different objectives or losses are ranked apart. To be ranked with the "
            "rest, a problem of your own can take the parameters `objectives` and `loss`."
        )
    if len(groups) > MAX_SETTINGS:
        caveats.append(
            f"Only the first {MAX_SETTINGS} settings of pool and size are shown; "
            "evoens.reports.rank_methods ranks them all."
        )
    return found, caveats


def _title(keys: dict[str, Any], several_pools: bool) -> str:
    size = "all sizes" if keys["size"] is None else f"size {keys['size']}"
    title = f"pool {keys['pool']}, {size}" if several_pools else size
    return f"{title} ({keys['basis']})" if "basis" in keys else title


def _missing_scores(results: pd.DataFrame, found: list[Setting]) -> Iterator[str]:
    expected = results.attrs.get("expected_cells", 0)
    if len(results) < expected:
        yield (
            f"The study is unfinished: {len(results):,} of {expected:,} cells have run. "
            "Run the same command to go on."
        )
    if "error" in results and (failed := results["error"].notna().sum()):
        yield f"{failed:,} of {counted(len(results), 'cell')} failed. A rerun retries them."
    if "points" in results and (empty := results["points"].eq(0).sum()):
        yield f"{counted(empty, 'cell')} found no feasible point; an empty front ranks last."
    absent, partial = set(), False
    for setting in found:
        ranked = setting.rows["method"].isin(setting.scores.columns)
        absent |= set(setting.rows["method"][~ranked])
        scored = setting.rows[ranked].groupby([*SPLIT, "method"])[setting.metric].count() > 0
        partial |= bool((scored.groupby(SPLIT).sum() < setting.scores.shape[1]).any())
    if absent:
        yield f"Left out of a ranking for lack of scores: {listed(sorted(absent))}."
    if partial:
        yield "Splits that lack a method's score are left out for every method, to keep the pairs."


def _limits_of_tests(found: list[Setting]) -> Iterator[str]:
    if few := next((setting for setting in found if setting.too_few), None):
        n_units = len(few.paired.observed)
        yield (
            f"Too few {few.unit}s to detect any difference: comparing {len(few.ranking)} methods "
            f"takes at least {few.paired.units_needed}, and there "
            f"{'is' if n_units == 1 else 'are'} {n_units}."
        )
    if repeating := next((setting for setting in found if setting.repeats_itself), None):
        yield (
            "Data sets that hold the same values count as one."
            if repeating.over_datasets
            else "Repeats on the same test rows count as one observation. For more evidence, use "
            "new splits, folds or further data sets."
        )
    tests = _tests_on_splits(found)
    if tests and not any(isinstance(test, CorrectedTTest) for test in tests):
        yield (
            "The repeats share their rows and are not independent, so the p-values are optimistic "
            "and say nothing about other rows."
        )


def small_print(results: pd.DataFrame, found: list[Setting]) -> Iterator[str]:
    """What limits even a sound study. The page has room for it, and the terminal has not."""
    if any("run" in setting.rows and setting.rows["run"].any() for setting in found):
        yield "Runs on one split share its rows and its pool, so their mean counts as one score."
    if any(isinstance(test, CorrectedTTest) for test in _tests_on_splits(found)):
        yield (
            "Repeated splits of one data set share rows and are not independent. The tests and "
            "intervals allow for that, but say nothing about other data."
        )
    if unequal := head_starts(results.attrs):
        yield unequal


def _tests_on_splits(found: list[Setting]) -> list[PairedTest]:
    return [
        setting.paired.test
        for setting in found
        if not setting.over_datasets and len(setting.paired.observed) > 1
    ]


def _overspent(results: pd.DataFrame) -> Iterator[str]:
    for label, budget in results.attrs.get("budgets", {}).items():
        spent = results["evaluations"][results["method"] == label].max()
        if pd.notna(spent) and spent > budget:
            yield f"'{label}' spent up to {spent:,} evaluations, where its budget was {budget:,}."


def _limits_of_scales(results: pd.DataFrame) -> Iterator[str]:
    moving = [name for name, set_by in results.attrs.get("scales", ()) if set_by == BY_METHODS]
    if moving:
        yield (
            f"The scale of {listed(moving)} runs from {BY_METHODS}, so listing another method can "
            "change the ranking. Fix it with the study's `bounds` or, if the study is from before "
            "evoens 0.3, by running it again."
        )
