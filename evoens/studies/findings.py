"""What a study found, in sentences and tables of text."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from evoens.studies import statistics
from evoens.studies.statistics import ALPHA, units_needed

MAX_SETTINGS = 60
SCORES = ("accuracy", "brier", "cross_entropy", "squared", "absolute")
LEGEND = (
    "Ranked by mean rank; other figures are medians. p: Wilcoxon signed-rank test against the "
    f"first row, with Holm's correction. Marked rows are the best and those with p above {ALPHA}."
)


@dataclass(frozen=True)
class Setting:
    """The comparison of methods within one pool and size."""

    title: str
    size: int | None
    rows: pd.DataFrame
    metric: str
    higher_is_better: bool
    scores: pd.DataFrame  # units by methods, in ranked order
    ranking: pd.DataFrame
    medians: pd.DataFrame  # of each numeric column, by method, over the same units

    @property
    def over_datasets(self) -> bool:
        return bool(self.scores.index.nlevels == 1)

    @property
    def unit(self) -> str:
        if self.over_datasets:
            return "data set"
        return "fold" if self.rows["fold"].any() else "repeat"

    @property
    def best(self) -> list[str]:
        """The methods that share the first place."""
        ranks = self.ranking["mean_rank"]
        return list(self.ranking["method"][ranks == ranks.min()])

    @property
    def too_few(self) -> bool:
        return len(self.ranking) > 1 and len(self.scores) < units_needed(len(self.ranking) - 1)


def compare(results: pd.DataFrame) -> tuple[list[Setting], list[str]]:
    """The first settings that have any scores, and the caveats of the whole study."""
    metric, higher = statistics.choose_metric(results)
    groups = list(islice(statistics.settings(results), MAX_SETTINGS + 1))
    several_pools = results["pool"].nunique() > 1
    found = []
    for keys, rows in groups[:MAX_SETTINGS]:
        scores = statistics.pair(rows, metric)
        if scores.empty:
            continue
        ranking = statistics.rank(scores, higher)
        size = "any size" if keys["size"] is None else f"size {keys['size']}"
        title = f"pool {keys['pool']}, {size}" if several_pools else size
        ordered, medians = scores[ranking["method"]], _medians(rows, scores, metric)
        found.append(Setting(title, keys["size"], rows, metric, higher, ordered, ranking, medians))
    caveats = list(_caveats(results, found))
    if len(groups) > MAX_SETTINGS:
        caveats.append(
            f"Only the first {MAX_SETTINGS} settings of pool and size are shown; "
            "evoens.studies.rank_methods ranks them all."
        )
    return found, caveats


def _medians(rows: pd.DataFrame, scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    ranked = rows[rows["method"].isin(scores.columns)].set_index(["dataset", "repeat", "fold"])
    finished = ranked[metric].notna().groupby(level=[0, 1, 2]).transform("sum")
    complete = ranked[finished.to_numpy() == scores.shape[1]].reset_index()
    shown = [name for name in (*SCORES, "members", "seconds") if name in rows]
    numbers = complete[shown].astype(float).groupby([complete["method"], complete["dataset"]])
    return numbers.median().groupby("method").median()


def number(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 10 else f"{value:#.4g}".rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str], most: int = 4) -> str:
    names = [f"'{name}'" for name in names]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def finding(found: list[Setting]) -> str:
    if not found:
        return "No cell has a score, so there is nothing to compare."
    if len(found) == 1:
        return verdict(found[0])
    wins = pd.Series([method for setting in found for method in setting.best]).value_counts()
    leader = wins.index[0]
    among = sum(leader in s.ranking["method"][s.ranking["among_best"]].tolist() for s in found)
    sentence = (
        f"'{leader}' ranks first by {found[0].metric} most often: in {wins.iloc[0]} of "
        f"{len(found)} settings"
    )
    if wins.iloc[0] in wins.iloc[1:].tolist():
        sentence += f", as often as {listed(wins.index[wins == wins.iloc[0]][1:])}"
    if all(setting.too_few for setting in found):
        return f"{sentence}. There are too few {found[0].unit}s to test any difference."
    return f"{sentence}. It is first or cannot be told from the first in {among}."


def verdict(setting: Setting) -> str:
    ranking, units = setting.ranking, counted(len(setting.scores), setting.unit)
    first, others = ranking.iloc[0], ranking.iloc[1:]
    name = f"'{first['method']}'"
    score = f"median {number(first['median'])} over {units}"
    if others.empty:
        return f"{name} is the only method ranked ({setting.metric}: {score})."
    place = "ranks first" if len(setting.best) == 1 else "shares first place"
    sentence = f"{name} {place} by {setting.metric} ({score})"
    close = others["method"][others["among_best"]]
    if setting.too_few:
        sentence += ", but that is too few to tell any methods apart."
    elif len(close):
        sentence += f", and the tests cannot tell it from {listed(close)}."
    else:
        sentence += ", significantly ahead of every other method."
    if setting.size is not None:
        members = setting.medians["members"].reindex(ranking["method"])
        small = members.index[members <= setting.size]
        if len(small) and members.iloc[0] > setting.size:
            sentence += f" With at most {counted(setting.size, 'member')}, '{small[0]}' leads."
    return sentence


def _caveats(results: pd.DataFrame, found: list[Setting]) -> Iterable[str]:
    expected, failed = results.attrs.get("expected_cells", 0), results["error"].notna().sum()
    if len(results) < expected:
        yield (
            f"The study is unfinished: {len(results):,} of {expected:,} cells have run. "
            "Run the same command to go on."
        )
    if failed:
        yield f"{failed:,} of {counted(len(results), 'cell')} failed. A rerun retries them."
    absent, partial = set(), False
    for setting in found:
        ranked = setting.rows["method"].isin(setting.scores.columns)
        absent |= set(setting.rows["method"][~ranked])
        scored = setting.rows[ranked].groupby(["dataset", "repeat", "fold"])[setting.metric].count()
        partial |= bool((scored < setting.scores.shape[1]).any())
    if absent:
        yield f"Left out of a ranking for lack of scores: {listed(sorted(absent))}."
    if partial:
        yield "Splits that lack a method's score are left out for every method, to keep the pairs."
    if few := [setting for setting in found if setting.too_few]:
        methods, unit = len(few[0].ranking), few[0].unit
        yield (
            f"Too few {unit}s to detect any difference: comparing {methods} methods with the best "
            f"takes at least {units_needed(methods - 1)}, and there "
            f"{'is' if len(few[0].scores) == 1 else 'are'} {len(few[0].scores)}."
        )
    if not all(setting.over_datasets for setting in found):
        yield (
            "Repeated splits of one data set share rows and are not independent, so the p-values "
            "are optimistic and say nothing about other data."
        )


def ranked_table(setting: Setting) -> pd.DataFrame:
    ranking, metric = setting.ranking, setting.metric
    medians = setting.medians.reindex(ranking["method"]).reset_index(drop=True)
    columns = [
        ("method", ranking["method"]),
        ("mean rank", ranking["mean_rank"].map("{:.2f}".format)),
        (metric, ranking["median"].map(number)),
        (
            "quartiles",
            ranking["lower_quartile"].map(number) + " to " + ranking["upper_quartile"].map(number),
        ),
        ("trimmed mean", ranking["trimmed_mean"].map(number)),
        ("p", ranking["p_value"].map(_p_value)),
        *(
            (name, medians[name].map(number))
            for name in SCORES
            if name in medians and name != metric
        ),
        ("members", medians["members"].map(lambda count: "" if np.isnan(count) else f"{count:g}")),
        ("seconds", medians["seconds"].map("{:.3f}".format)),
    ]
    return pd.DataFrame(dict(reversed(columns)))[list(dict(columns))]


def _p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def summarise(results: pd.DataFrame) -> str:
    """The finding, the ranked tables of the first few settings and the caveats, as plain text."""
    found, caveats = compare(results)
    parts = [finding(found)]
    for setting in found[:3]:
        table = ranked_table(setting).drop(columns=["quartiles", "trimmed mean"])
        names = table.pop("method") + np.where(setting.ranking["among_best"], " *", "")
        table.index = ["".join(filter(str.isprintable, name)) for name in names]
        parts.append(f"{setting.title}:\n" * (len(found) > 1) + table.to_string())
    if len(found) > 3:
        parts.append(f"The report has {counted(len(found) - 3, 'more setting')}.")
    if found:
        caveats.insert(0, "Scores are medians on test rows. * the best, or not told apart from it.")
    return "\n\n".join([*parts, "\n".join(caveats)]).rstrip()
