"""What the tests make of a study, in the sentences that stand above the report's tables."""

import numpy as np
import pandas as pd

from evoens.plots.words import in_words
from evoens.reports.advice import clearly_behind, contenders, gap, what_it_saves
from evoens.reports.findings import Setting
from evoens.reports.pairing import by_split
from evoens.reports.wording import listed, number, whole

DESCRIBED_SETTINGS = 6


def findings(found: list[Setting]) -> list[str]:
    if len(found) == 1:
        [setting] = found
        rivals = _search_against_baseline if setting.of_fronts else _beside_yardsticks
        return [verdict(setting), *rivals(setting)]
    best = [(setting, contenders(setting)[0]) for setting in found[:DESCRIBED_SETTINGS]]
    sentences = [
        f"At {setting.title}, '{method}' leads. {what_it_saves(setting, method)}"
        for setting, method in best
        if setting.whole_pool
    ]
    return [_most_often_first(found), *sentences]


def verdict(setting: Setting) -> str:
    """Which method ranks first, and what the tests make of that."""
    first, others = setting.ranking.iloc[0], setting.ranking.iloc[1:]
    name, score = f"'{first['method']}'", f"median {number(first['median'])} over {setting.units}"
    if setting.paired.relative:  # a median of scores in different units says little
        score = f"mean rank {first['mean_rank']:.1f} over {setting.units}"
    if others.empty:
        return f"{name} is the only method ranked ({setting.metric}: {score})."
    place = "ranks first" if len(setting.best) == 1 else "shares first place"
    sentence = f"{name} {place} by {setting.metric} ({score})"
    behind = others["method"][~others["among_best"]]
    if setting.too_few:
        sentence += ", but that is too few to tell any methods apart."
    elif len(behind) == len(others):
        sentence += ", significantly ahead of every other method."
    elif len(behind):
        sentence += f", significantly ahead of {listed(behind, most=2)}."
    else:
        sentence += ", but its lead over each of the others could be chance."
    if (control := setting.named_control) and not setting.too_few:
        better, worse = (setting.ranking["method"][setting.ranking["mark"] == m] for m in "+-")
        sentence += (
            f" Significantly better than the control '{control}': "
            f"{listed(better) if len(better) else 'none'}; "
            f"worse: {listed(worse) if len(worse) else 'none'}."
        )
    return sentence


def _most_often_first(found: list[Setting]) -> str:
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


def _beside_yardsticks(setting: Setting) -> list[str]:
    """The best-ranked method that is no yardstick, beside each that is."""
    yardsticks, large = setting.with_role("yardstick"), setting.whole_pool
    candidates = [label for label in contenders(setting) if label not in yardsticks]
    if not candidates:
        return []
    small, sentences = candidates[0], []
    if large is not None and not setting.over_datasets:
        sentences.append(_side_by_side(setting, small, large))
    for label in yardsticks:
        nodes = setting.medians.get("nodes", {}).get(label, np.nan)
        size = "" if np.isnan(nodes) else f" ({whole(nodes)} tree nodes)"
        difference = gap(setting, setting.paired, small, label)
        sentences.append(f"Beside the yardstick '{label}'{size}, '{small}' is {difference}.")
    if len(candidates) > 1:
        sentences.append(
            f"'{small}' came first of {len(candidates)} small models on these same test rows, "
            "which flatters it a little."
        )
    return sentences


def _side_by_side(setting: Setting, small: str, large: str) -> str:
    names = [name for name in dict.fromkeys([setting.metric, "accuracy"]) if name in setting.rows]
    means = {name: by_split(setting.rows, name).loc[setting.scores.index].mean() for name in names}
    pairs = [
        f"{in_words(name)} {number(mean[small])} against {number(mean[large])}"
        for name, mean in means.items()
    ]
    return f"The mean test scores of '{small}' and the whole ensemble: {'; '.join(pairs)}."


def _search_against_baseline(setting: Setting) -> list[str]:
    """The best-ranked search or baseline, beside the best of the other kind."""
    searches, baselines = setting.with_role("strategy"), setting.with_role("baseline")
    both = [label for label in setting.scores if label in (*searches, *baselines)]
    sentences = []
    if len(both) > 1:
        leader = both[0]
        kind, rivals = ("baseline", baselines) if leader in searches else ("search", searches)
        rival, who = (rivals[0], f"the best {kind}") if rivals else (both[1], "the runner-up")
        is_clear = rival in clearly_behind(setting, leader)
        lead = "significantly ahead of" if is_clear else "but is not shown to beat"
        sentences.append(
            f"'{leader}' leads the searches and baselines, {lead} {who}, '{rival}': on average "
            f"its {setting.metric} is {gap(setting, setting.paired, leader, rival)}."
        )
    if setting.metric == "test_utility":
        sentences.append(
            "test_utility is how well the points that a user would choose from a front do on new "
            "rows; 1 is ideal. Unless `bounds` says otherwise, it gives no more credit for a model "
            "that is cheaper than the pool's cheapest member."
        )
    return sentences
