"""Paired comparisons of methods, over the frame that `load_results` returns."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pymoo.indicators.hv import HV
from scipy import stats

from evoens._checks import check_name, check_positive
from evoens._types import Array

ALPHA = 0.05
TRIM = 0.1  # of the scores, at each end
EXACT_UP_TO = 50  # pairs; beyond it the normal approximation is close
REFERENCE = 1.1  # the hypervolume's far corner, with objectives scaled from 0 (best) to 1
CELL = ["dataset", "pool", "repeat", "fold", "method", "size"]
RANKING = [
    "method",
    "units",
    "mean_rank",
    "median",
    "lower_quartile",
    "upper_quartile",
    "trimmed_mean",
    "p_value",
    "among_best",
]


def rank_methods(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    higher_is_better: bool | None = None,
    by_dataset: bool = False,
    alpha: float = ALPHA,
) -> pd.DataFrame:
    """A row for each pool, size and method, the best mean rank first within a pool and size.

    `p_value` is that of a Wilcoxon signed-rank test against the first method, with Holm's
    correction over those tests, and `among_best` says that it is above `alpha`. The other columns
    describe the method's `paired_scores`. `by_dataset` ranks within each data set instead.
    """
    metric, higher = choose_metric(results, metric, higher_is_better)
    alpha = check_positive("alpha", alpha, most=1)
    tables = []
    for keys, rows in settings(results, by_dataset):
        table = rank(pair(rows, metric), higher, alpha)
        tables.append(table.assign(**keys)[[*keys, *RANKING]])
    columns = [*["dataset"] * by_dataset, "pool", "size", *RANKING]
    tables = [table.astype({"size": "Int64"}) for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def paired_scores(results: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """The scores of one pool and size, with a column for each method and no gaps.

    A row is a repeat and fold or, over several data sets, a data set's median. Rows that lack a
    method are left out, unless that would lose half of them: then the method is.
    """
    metric, _ = choose_metric(results, metric)
    groups = [rows for _, rows in settings(results)]
    if len(groups) != 1:
        raise ValueError(f"results must hold one pool and size, not {len(groups)}; select its rows")
    return pair(groups[0], metric)


def pairwise_tests(results: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """Wilcoxon p-values between the methods of one pool and size, Holm-corrected over all pairs."""
    return all_pairs(paired_scores(results, metric))


def hypervolumes(results: pd.DataFrame) -> pd.DataFrame:
    """The hypervolume, from 0 to 1, of each front in `load_results(..., details=True)`.

    Objectives are scaled over the fronts that can be compared: those with the same data set, pool,
    size and `objectives`, and either all or none of them found in the shared pool.
    """
    if "details" not in results:
        raise ValueError("results has no fronts; load it with details=True")
    fronts = []
    for cell in results[[*CELL, "details"]].to_dict("records"):
        details = cell.pop("details")
        if details.get("front") and len(details["objectives"]) > 1:
            signs = np.where(np.array(details["directions"]) == "min", 1, -1)
            cell["objectives"] = ", ".join(sorted(details["objectives"]))
            cell["shared_pool"] = bool(details.get("shared_pool"))
            cell["front"] = (signs * details["front"])[:, np.argsort(details["objectives"])]
            fronts.append(cell | {"points": len(details["front"])})
    table = pd.DataFrame(fronts, columns=[*CELL, "objectives", "shared_pool", "points", "front"])
    table["hypervolume"] = np.nan
    comparable = ["dataset", "pool", "size", "objectives", "shared_pool"]
    for _, group in table.groupby(comparable, dropna=False)["front"]:
        points = np.concatenate(group.tolist())
        ideal, extent = points.min(axis=0), np.ptp(points, axis=0)
        extent = REFERENCE * np.where(extent > 0, extent, 1)
        volume = HV(ref_point=np.ones(len(ideal)))
        table.loc[group.index, "hypervolume"] = [volume((f - ideal) / extent) for f in group]
    return table.drop(columns="front")


def choose_metric(
    results: pd.DataFrame, metric: str | None = None, higher_is_better: bool | None = None
) -> tuple[str, bool]:
    """The metric, by default the study's, and whether more of it is better."""
    study = results.attrs.get("study", {})
    metric = metric or study.get("metric") or ("brier" if "brier" in results else "squared")
    check_name("metric", metric, [name for name in results if name not in (*CELL, "error")])
    if higher_is_better is None and metric == study.get("metric"):
        higher_is_better = study.get("higher_is_better")
    if higher_is_better is None:
        from evoens.measures import MEASURES

        is_diversity = metric in MEASURES and MEASURES[metric].direction == "max"
        higher_is_better = is_diversity or metric in ("accuracy", "auc", "ambiguity", "hypervolume")
    return metric, higher_is_better


def settings(
    results: pd.DataFrame, by_dataset: bool = False
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each pool and size. A method that takes no size stands beside every size."""
    results = results.copy(deep=False)
    results.attrs = {}  # pandas would copy them in every operation
    names = [*["dataset"] * by_dataset, "pool"]
    for values, rows in results.groupby(names, sort=False):
        sizes = rows["size"].to_numpy(dtype=float, na_value=np.nan)
        unsized = np.isnan(sizes)
        asked: list[int | None] = [int(size) for size in np.unique(sizes[~unsized])]
        for size in asked or [None]:
            keys = dict(zip(names, values, strict=True))
            yield keys | {"size": size}, rows[unsized | (sizes == size)]


def pair(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    scores = rows.set_index(["dataset", "repeat", "fold", "method"])[metric].astype(float)
    table = scores.where(np.isfinite(scores)).unstack()[rows["method"].unique()]
    table = table.dropna(how="all").dropna(how="all", axis="columns")
    while len(table) and _share_complete(table) <= 0.5:
        table = table.drop(columns=table.isna().sum().idxmax()).dropna(how="all")
    table = table.dropna()
    several = table.index.get_level_values("dataset").nunique() > 1
    return table.groupby("dataset", sort=False).median() if several else table


def _share_complete(table: pd.DataFrame) -> float:
    return float(table.notna().to_numpy().all(axis=1).mean())


def rank(scores: pd.DataFrame, higher_is_better: bool, alpha: float = ALPHA) -> pd.DataFrame:
    if scores.empty:
        return pd.DataFrame(columns=RANKING)
    values = scores.to_numpy()
    losses = _rounded(-values if higher_is_better else values, values)
    mean_rank = stats.rankdata(losses, axis=1).mean(axis=0)
    order = np.lexsort((np.median(losses, axis=0), mean_rank))
    values = values[:, order]
    p = np.append(np.nan, holm(wilcoxon(values[:, :1], values[:, 1:])))
    columns = (
        scores.columns[order].tolist(),
        len(values),
        mean_rank[order],
        *np.quantile(values, [0.5, 0.25, 0.75], axis=0),
        stats.trim_mean(values, TRIM, axis=0),
        p,
        ~(p <= alpha),
    )
    return pd.DataFrame(dict(zip(RANKING, columns, strict=True)))


def all_pairs(scores: pd.DataFrame) -> pd.DataFrame:
    values = scores.to_numpy()
    i, j = np.triu_indices(values.shape[1], 1)
    p = np.ones((values.shape[1],) * 2)
    p[i, j] = p[j, i] = holm(wilcoxon(values[:, i], values[:, j]))
    return pd.DataFrame(p, index=scores.columns, columns=scores.columns)


def holm(p: Array) -> Array:
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def units_needed(n_tests: int, alpha: float = ALPHA) -> int:
    """The fewest pairs with which any of `n_tests` Holm-corrected tests can reach `alpha`."""
    return int(np.ceil(np.log2(2 * max(n_tests, 1) / alpha)))


def wilcoxon(first: Array, second: Array) -> Array:
    """Two-sided signed-rank p-values, column by column, with tied pairs left out.

    SciPy's own exact test admits no ties, and its permutation test takes seconds for each pair.
    """
    if not second.size:
        return np.empty(0)
    differences = _rounded(first - second, np.maximum(np.abs(first), np.abs(second)))
    all_ranks = stats.rankdata(np.abs(differences), axis=0) - (differences == 0).sum(axis=0)
    p = []
    for difference, ranks in zip(differences.T, all_ranks.T, strict=True):
        if np.count_nonzero(difference) > EXACT_UP_TO:
            p.append(stats.wilcoxon(difference, method="asymptotic").pvalue)
            continue
        doubled = (2 * ranks).astype(int)  # a tie's mean rank is a multiple of a half
        lesser = min(doubled[difference > 0].sum(), doubled[difference < 0].sum())
        p.append(min(1, 2 * _null_cdf(tuple(sorted(doubled[difference != 0])))[lesser]))
    return np.array(p, dtype=float)


@lru_cache(maxsize=256)
def _null_cdf(ranks: tuple[int, ...]) -> Array:
    """The distribution of the sum of the ranks that a fair coin keeps."""
    chances = np.zeros(sum(ranks) + 1)
    chances[0] = 1
    for step in ranks:
        chances[step:] += chances[:-step].copy()
        chances /= 2
    return np.cumsum(chances)


def _rounded(values: Array, scale: Array) -> Array:
    """The values to about 12 digits of the typical `scale`, so that rounding errors tie."""
    unit = 2.0 ** np.frexp(np.median(np.abs(scale)))[1]
    rounded: Array = np.round(values / unit, 12)
    return rounded
