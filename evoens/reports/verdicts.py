"""What a study found, in plain sentences. The first of them is the headline."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evoens.reports.findings import Setting
from evoens.reports.pairing import Paired, by_split
from evoens.reports.significance import ALPHA
from evoens.reports.statistics import rank
from evoens.reports.wording import counted, listed, number, rough, whole

WHOLE_POOL = "full"  # the kind of method that stands for the large model
DESCRIBED_SETTINGS = 6
# What a small model saves, by the column that measures it.
SAVINGS = {
    "nodes": "{} times smaller",
    "cost": "{} times cheaper",
    "members": "with {} times fewer members",
}
IN_WORDS = {
    "absolute": "absolute error",
    "brier": "Brier score",
    "cross_entropy": "cross-entropy",
    "metric_error": "each data set's metric",
    "squared": "squared error",
}


def findings(found: list[Setting]) -> list[str]:
    if not found:
        return ["No cell has a score, so there is nothing to compare."]
    if all("points" in setting.rows and not setting.rows["points"].any() for setting in found):
        return ["No method found a point within the constraints, so there is nothing to compare."]
    if len(found) == 1:
        return [*_what_to_expect(found[0]), verdict(found[0])]
    sentences = [
        f"At {setting.title}, {sentence}"
        for setting in found[:DESCRIBED_SETTINGS]
        for sentence in _what_to_expect(setting)[:1]
    ]
    return [*sentences, _most_often_first(found)]


def _what_to_expect(setting: Setting) -> list[str]:
    return _best_fronts(setting) if setting.of_fronts else _best_small_model(setting)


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
    if (size := setting.keys["size"]) is not None and "members" in setting.medians:
        members = setting.medians["members"]
        small = members.index[members <= size]
        if len(small) and members.iloc[0] > size and not setting.of_fronts:
            sentence += f" With at most {counted(size, 'member')}, '{small[0]}' leads."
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


def _best_small_model(setting: Setting) -> list[str]:
    """The best-ranked method that shrinks the pool, beside the pool and the other yardsticks."""
    large = _whole_pool(setting)
    if large is None:
        return []
    yardsticks = [label for label in setting.with_role("yardstick") if label != large]
    candidates = [
        label
        for label in setting.scores
        if label not in yardsticks and _is_small(setting, label, large)
    ]
    if not candidates:
        return []
    small = candidates[0]
    sentences = [f"'{small}' gives a model {_offer(setting, setting.paired, small, large)}."]
    if not setting.over_datasets:
        sentences.append(_side_by_side(setting, small, large))
    for label in yardsticks:
        nodes = setting.medians.get("nodes", {}).get(label, np.nan)
        size = "" if np.isnan(nodes) else f" ({whole(nodes)} nodes)"
        gap = _gap(setting, setting.paired, small, label)
        sentences.append(f"Beside the yardstick '{label}'{size}, it is {gap}.")
    if len(candidates) > 1:
        sentences.append(
            f"It came first of {len(candidates)} small models on these same test rows, which "
            "flatters it a little."
        )
    return sentences


def _best_fronts(setting: Setting) -> list[str]:
    """The best-ranked method with a front, beside the best of the other kind."""
    searches, baselines = setting.with_role("strategy"), setting.with_role("baseline")
    contenders = [label for label in setting.scores if label in (*searches, *baselines)]
    if not contenders:
        return []
    leader = contenders[0]
    kind, rivals = ("baseline", baselines) if leader in searches else ("search", searches)
    rival = next(iter(rivals or contenders[1:]), None)
    sentences = []
    if rival is not None:
        first, *rest = setting.study.get("objectives") or [""]
        objectives = f" of {first} against {', '.join(rest)}" if rest else ""
        field = "" if leader == setting.scores.columns[0] else "the searches and baselines "
        who = f"the best {kind}" if rivals else "the runner-up"
        is_clear = _is_clearly_behind(setting, rival, leader)
        lead = "significantly ahead of" if is_clear else "but is not shown to beat"
        sentences.append(
            f"'{leader}' leads {field}on fronts{objectives}, {lead} "
            f"{who}, '{rival}': on average its {setting.metric} is "
            f"{_gap(setting, setting.paired, leader, rival)}."
        )
        if setting.metric == "test_utility":
            sentences.append(
                "test_utility is how well the points that a user would choose from a front do on "
                "new rows; 1 is ideal."
            )
    large = _whole_pool(setting)
    score = next((name for name in ("brier", "squared") if name in setting.rows), None)
    if large is not None and score is not None and _is_small(setting, leader, large):
        on_score = replace(setting.question, metric=score, higher_is_better=False)
        paired = on_score.pair(setting.rows[setting.rows["method"].isin([leader, large])])
        if paired.scores.shape[1] == 2:
            offer = _offer(replace(setting, question=on_score), paired, leader, large)
            sentences.append(f"The point chosen from the front of '{leader}' is a model {offer}.")
    return sentences


def _is_clearly_behind(setting: Setting, rival: str, leader: str) -> bool:
    """The ranking tests against its first row, so any yardsticks ahead of the leader must go."""
    from_leader = replace(setting.paired, scores=setting.scores.loc[:, leader:])
    return not rank(from_leader).set_index("method").loc[rival, "among_best"]


def _whole_pool(setting: Setting) -> str | None:
    entries = setting.study.get("methods", [])
    labels = [entry["label"] for entry in entries if entry.get("name") == WHOLE_POOL]
    return next((label for label in (*labels, WHOLE_POOL) if label in setting.scores), None)


def _is_small(setting: Setting, label: str, large: str) -> bool:
    """Within the size asked for, and known to be smaller than the large model."""
    medians = setting.medians.reindex(columns=list(SAVINGS))
    within_size = medians.loc[label, "members"] <= (setting.keys["size"] or np.inf)
    measure = setting.size_column
    return bool(within_size and medians.loc[label, measure] < medians.loc[large, measure])


def _offer(setting: Setting, paired: Paired, small: str, large: str) -> str:
    """How much is saved, and how much worse it is."""
    measure = setting.size_column
    sizes = by_split(setting.rows, measure)
    times = (sizes[large] / sizes[small]).groupby("dataset").median().median()
    write = number if measure == "cost" else whole
    kept, of = (write(setting.medians.loc[label, measure]) for label in (small, large))
    metric = IN_WORDS.get(setting.metric, setting.metric)
    amount = f"a cost of {kept}" if measure == "cost" else f"{kept} {measure}"
    counts = "" if setting.over_datasets else f" ({amount} against {of})"
    saving = SAVINGS[measure].format(rough(times))
    gap = _gap(setting, paired, small, large, by=f" in {metric}")
    return f"{saving} than the whole ensemble{counts}, and {gap}"


def _side_by_side(setting: Setting, small: str, large: str) -> str:
    names = [name for name in dict.fromkeys([setting.metric, "accuracy"]) if name in setting.rows]
    means = {name: by_split(setting.rows, name).loc[setting.scores.index].mean() for name in names}
    pairs = [f"{name} {number(m[small])} against {number(m[large])}" for name, m in means.items()]
    return f"Its means on test rows, over {setting.units}: {'; '.join(pairs)}."


def _gap(setting: Setting, paired: Paired, method: str, other: str, by: str = "") -> str:
    """As in "3% worse (95% interval: 1% better to 8% worse)". A loss is put as a percentage."""
    theirs = paired.scores[other]
    as_share = paired.relative or (not paired.higher_is_better and bool((theirs > 0).all()))
    effect = np.array(
        replace(paired, relative=as_share and setting.over_datasets).effect(method, other)
    )
    if as_share and not setting.over_datasets:
        effect = np.maximum(effect / theirs.mean(), -1)  # a loss cannot fall by more than itself

    def amount(excess: float) -> str:
        return f"{rough(100 * abs(excess))}%" if as_share else rough(abs(excess))

    def in_words(excess: float) -> str:
        return f"{amount(excess)} {'worse' if excess > 0 else 'better'}" if excess else "the same"

    estimate, *ends = -effect if paired.higher_is_better else effect
    if np.isnan(ends).any():
        return f"{in_words(estimate)}{by} (too few {setting.unit}s for an interval)"
    if ends[0] * ends[1] > 0:
        interval = f"{amount(min(ends, key=abs))} to {in_words(max(ends, key=abs))}"
    else:
        interval = " to ".join(dict.fromkeys(map(in_words, sorted(ends))))
    return f"{in_words(estimate)}{by} ({1 - ALPHA:.0%} interval: {interval})"
