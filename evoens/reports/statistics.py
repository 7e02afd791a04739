"""Paired comparisons of methods, over the table that `load_results` returns."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from evoens._checks import check_positive
from evoens._types import Array
from evoens.reports.pairing import Paired, Question, only_setting, settings
from evoens.reports.significance import ALPHA, friedman_gates

TRIM = 0.1  # of the scores, at each end
RANKING = [
    *("method", "units", "mean_rank", "median", "lower_quartile", "upper_quartile", "trimmed_mean"),
    *("p_value", "among_best", "mean", "deviation", "control", "effect", "effect_lower"),
    *("effect_upper", "wins", "ties", "losses", "mark", "friedman_p", "test"),
]


def rank_methods(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    higher_is_better: bool | None = None,
    by_dataset: bool = False,
    alpha: float = ALPHA,
    control: str | None = None,
    test: str | None = None,
    test_share: float | None = None,
) -> pd.DataFrame:
    """Rank methods within each pool and size, and test each against a control or the best.

    Over several data sets the unit is the data set, scored by its median. On one it is the split,
    scored by the mean of its runs. Repeats that have the same test rows are one unit, and so are
    copies of one data set. A method that takes no size stands beside every size.

    Parameters
    ----------
    results : DataFrame
        A study's results, or any table with the columns ``dataset``, ``pool``, ``repeat``,
        ``fold``, ``method``, ``size`` and the metric.
    metric : str, optional
        The column to rank by; by default the study's.
    higher_is_better : bool, optional
        Needed only for a column whose direction evoens does not know; lower is then the default.
    by_dataset : bool, default=False
        Rank within each data set.
    alpha : float, default=0.05
        The level of the tests, and one minus that of the intervals.
    control : str, optional
        The method to test the others against, chosen before seeing the results. By default it is
        the study's `control` or, without one, the best method, behind Friedman's test.
    test : {"wilcoxon", "corrected_t"}, optional
        The test for splits of one data set. The default is the corrected t-test wherever the share
        of test rows is known. "wilcoxon" takes the repeats as independent, unless they are copies.
        Data sets are independent, and always get Wilcoxon's test.
    test_share : float, optional
        The share of the rows that each split tests on; by default the study's, from the table's
        `attrs`. A table read from a CSV file has none, and its splits then count as independent.

    Returns
    -------
    DataFrame
        A row for each pool, size and method, the best mean rank first.

        - ``units``, ``mean_rank``: of the method's `paired_scores`.
        - ``mean``, ``deviation``, ``median``, ``lower_quartile``, ``upper_quartile``,
          ``trimmed_mean`` (less 10% at each end): of its scores over the splits or the data sets.
        - ``control``, ``test``: what it was compared with, and how.
        - ``p_value``: two-sided, with Holm's correction.
        - ``mark``: "+" if significantly better than the control, "-" if worse, "?" if the
          units are too few for a test, otherwise "=".
        - ``effect``, ``effect_lower``, ``effect_upper``: its score minus the control's, with a
          confidence interval. Over several data sets, a score that has a unit, such as a squared
          error, gives this as a share of the control's score.
        - ``wins``, ``ties``, ``losses``: the units on which it beat, equalled or lost to it.
        - ``among_best``: whether it is the best, or not told apart from the best.
        - ``friedman_p``: of Friedman's test that all the methods are alike.

    Notes
    -----
    A unit that lacks one method's score is left out for all. If that would lose half of the units,
    the method with the most gaps is left out instead.

    Wilcoxon's test leaves out equal pairs, is exact up to 50 pairs, ties included, and goes with
    the Hodges-Lehmann difference. The corrected t-test goes with the mean difference, and counts
    selection rows as training rows. Across data sets, a score that has a unit is compared by
    relative differences, so that no data set's scale matters. Intervals have no Holm's correction.

    Without a control, a difference from the best counts only if Friedman's test rejects for all the
    methods, and again each time the last is dropped, down to the method in question. Otherwise one
    hopeless method would let all the rest through. On splits of one data set, Friedman's test is
    corrected as the t-test is, and a difference that survives Bonferroni's correction over all
    pairs counts without it.

    The corrected t-test needs five splits. For 2, 5, 10, 20 and 30 methods, Wilcoxon's test needs
    6, 8, 9, 10 and 11 units here, and 6, 9, 11, 13 and 15 in `pairwise_tests`.

    References
    ----------
    Demšar (2006), "Statistical comparisons of classifiers over multiple data sets", JMLR 7.

    Nadeau and Bengio (2003), "Inference for the generalization error", Machine Learning 52.

    Examples
    --------
    >>> import pandas as pd
    >>> from evoens.reports import rank_methods
    >>> results = pd.DataFrame(
    ...     dict(dataset=f"set {i}", pool="p", repeat=0, fold=0, size=5, method=name, brier=score)
    ...     for i in range(8)
    ...     for name, score in [("mine", 0.1 + i / 100), ("greedy", 0.12 + i / 90)]
    ... )
    >>> rank_methods(results, control="greedy")[["method", "mean_rank", "wins", "mark"]]
       method  mean_rank  wins mark
    0    mine        1.0     8    +
    1  greedy        2.0     0    =
    """
    question = Question.of(results, metric, higher_is_better, control, test, test_share)
    alpha = check_positive("alpha", alpha, most=1)
    tables = []
    for keys, rows in settings(results, question.metric, by_dataset):
        if not (paired := question.pair(rows)).scores.empty:
            table = rank(best_first(paired), question.control, alpha)
            tables.append(table.assign(**keys)[[*keys, *RANKING]].astype({"size": "Int64"}))
    columns = [*["dataset"] * by_dataset, "pool", "size", *RANKING]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def paired_scores(results: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """Lay out the scores of one pool and size in pairs, for tests of your own.

    Units that lack a method are left out, unless that would lose half of them: then the method is.

    Parameters
    ----------
    results : DataFrame
        The results of one pool and size. To keep the methods that have no size, select them as in
        ``results[results["size"].fillna(10) == 10]``.
    metric : str, optional
        The column to take; by default the study's.

    Returns
    -------
    DataFrame
        A column for each method, with no gaps. A row is a split, with the mean of its runs, or
        over several data sets a data set, with the median of its splits. Repeats that have the
        same test rows share one row, which holds their mean.
    """
    question = Question.of(results, metric)
    return question.pair(only_setting(results, question.metric)).observed


def pairwise_tests(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    test: str | None = None,
    test_share: float | None = None,
) -> pd.DataFrame:
    """Test every pair of methods within one pool and size.

    Parameters
    ----------
    results : DataFrame
        The results of one pool and size.
    metric : str, optional
        The column to compare; by default the study's.
    test : {"wilcoxon", "corrected_t"}, optional
        The test for splits of one data set, as in `rank_methods`.
    test_share : float, optional
        The share of the rows that each split tests on; by default the study's.

    Returns
    -------
    DataFrame
        Methods by methods: two-sided p-values, with Holm's correction over all pairs.
    """
    question = Question.of(results, metric, test=test, test_share=test_share)
    return question.pair(only_setting(results, question.metric)).p_values_of_all_pairs()


def best_first(paired: Paired) -> Paired:
    """The methods in order of mean rank, then of median score."""
    losses = paired.losses
    if paired.relative:
        magnitudes = np.abs(losses).mean(axis=1, keepdims=True)
        losses = losses / np.where(magnitudes > 0, magnitudes, 1)
    order = np.lexsort((np.median(losses, axis=0), paired.ranks().mean(axis=0)))
    return replace(paired, scores=paired.scores.iloc[:, order])


def p_values_against_best(paired: Paired) -> Array:
    """For scores that are best first; NaN for the best."""
    gates = friedman_gates(paired.ranks(), paired.test)
    return paired.p_values_against(paired.scores.columns[0], gates)


def rank(
    paired: Paired, control: str | None = None, alpha: float = ALPHA, picked: bool = False
) -> pd.DataFrame:
    """The `RANKING` columns for scores that are best first.

    `picked` says that the control was not named in advance, but chosen for its results.
    """
    methods, values, ranks = (
        paired.scores.columns.tolist(),
        paired.scores.to_numpy(),
        paired.ranks(),
    )
    against_best = p_values_against_best(paired)
    friedman_p = paired.test.friedman(ranks) if len(methods) > 1 else np.nan
    if control is not None and control in methods:
        gate = friedman_p if picked and len(methods) > 2 else None
        p_values = paired.p_values_against(control, gate)
    else:
        control, p_values = methods[0], against_best
    effects = np.array([paired.effect(method, control, alpha) for method in methods])
    places_ahead = ranks[:, [methods.index(control)]] - ranks
    gains = np.array([_lean(paired, method, control) for method in methods])
    # The best mean rank can go with the worse side of a paired test, which is no defeat.
    ahead_of_best = np.array([_lean(paired, method, methods[0]) > 0 for method in methods])
    lower_quartile, median, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    undecided = "?" if paired.too_few else "="
    columns = {
        "method": methods,
        "units": len(ranks),
        "mean_rank": ranks.mean(axis=0),
        "median": median,
        "lower_quartile": lower_quartile,
        "upper_quartile": upper_quartile,
        "trimmed_mean": stats.trim_mean(values, TRIM, axis=0),
        "p_value": p_values,
        "among_best": ~(against_best <= alpha) | ahead_of_best,
        "mean": values.mean(axis=0),
        "deviation": values.std(axis=0, ddof=1) if len(values) > 1 else np.nan,
        "control": control,
        **dict(zip(("effect", "effect_lower", "effect_upper"), effects.T, strict=True)),
        "wins": (places_ahead > 0).sum(axis=0),
        "ties": (places_ahead == 0).sum(axis=0),
        "losses": (places_ahead < 0).sum(axis=0),
        "mark": np.where(p_values <= alpha, np.where(gains > 0, "+", "-"), undecided),
        "friedman_p": friedman_p,
        "test": paired.test.name,
    }
    return pd.DataFrame(columns)


def _lean(paired: Paired, method: str, other: str) -> float:
    """Positive if the test's evidence, strong or not, is that `method` is the better."""
    gains = paired.differences(method, other) * (1 if paired.higher_is_better else -1)
    return paired.test.lean(gains)


def supported(ranking: pd.DataFrame) -> pd.Series:
    """Which methods to set in bold: the leading group, if the tests put half or more behind it.

    Not being told from the best is no distinction where few methods are.
    """
    leading = ranking["among_best"].astype(bool)
    return leading & (leading.mean() <= 0.5)
