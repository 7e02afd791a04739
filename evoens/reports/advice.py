"""The three sentences that open a report: what to use, what it saves, and how sure that is."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evoens.measures import direction_of
from evoens.plots.words import in_words, loss_of
from evoens.reports.findings import Setting
from evoens.reports.pairing import Paired, by_split
from evoens.reports.significance import ALPHA
from evoens.reports.statistics import rank
from evoens.reports.wording import counted, listed, number, rough, whole

SIZE_OBJECTIVES = ("cost", "size")
_COLUMNS = {"roc_auc": "auc", "log_loss": "cross_entropy", "mae": "absolute"}  # of those metrics
NO_SAVING = "saves little or nothing against"
LEAST_SAVING = 1.1  # less would be rounded to "1 times smaller"
# What a small model saves, by the column that measures it.
SAVINGS = {
    "nodes": "is {} times smaller than",
    "cost": "is {} times cheaper than",
    "members": "has {} times fewer members than",
}


class Advice(NamedTuple):
    """The sentences, and the setting and method that they are about, if anything was compared."""

    sentences: list[str]
    setting: Setting | None = None
    method: str | None = None


def advise(found: list[Setting]) -> Advice:
    """Of several settings, it describes the first in which the most frequent winner wins."""
    if not found:
        return Advice(["No cell has a score, so there is nothing to compare."])
    if all("points" in setting.rows and not setting.rows["points"].any() for setting in found):
        return Advice(
            ["No method found a point within the constraints, so there is nothing to compare."]
        )
    found = [setting for setting in found if len(contenders(setting)) > 1] or found
    winners = [contenders(setting)[0] for setting in found]
    [(method, n_wins)] = Counter(winners).most_common(1)
    setting = found[winners.index(method)]
    use = _what_to_use(setting, method)
    if len(found) > 1:
        use += f" in {n_wins} of {len(found)} settings, such as {setting.title}"
    sentences = [f"{use}.", what_it_saves(setting, method), _how_sure(setting, method)]
    return Advice(sentences, setting, method)


def contenders(setting: Setting) -> list[str]:
    """The ranked methods, yardsticks included, less any whose model is known not to be small."""
    large, ranked = setting.whole_pool, list(setting.scores)
    others = [label for label in ranked if label != large]
    if setting.of_fronts:  # a front has small models, whichever of them is chosen
        return others or ranked
    sizes = setting.medians.reindex(columns=list(SAVINGS))
    too_large = sizes["members"] > (setting.keys["size"] or np.inf)
    if large is not None:
        too_large |= sizes[setting.size_column] >= sizes.loc[large, setting.size_column]
    return [label for label in others if not too_large[label]] or ranked


def _what_to_use(setting: Setting, method: str) -> str:
    n_contenders = len(contenders(setting))
    if method == setting.whole_pool:
        return f"No smaller model ranks above the whole ensemble, '{method}'"
    if n_contenders == 1:
        return f"'{method}' is the only way to a small model that was ranked"
    merit = f"ranks first by {in_words(setting.metric)}"
    if setting.metric == "test_utility":
        *names, last = (in_words(name, setting.rows) for name in setting.objectives)
        merit = f"gives the best trade-off between {', '.join(names)} and {last}"
    if method in setting.best and len(setting.best) > 1:
        merit += f", level with {listed(label for label in setting.best if label != method)}"
    if method == setting.label_of("prior"):
        return f"Use none of the small models: a constant prediction, '{method}', {merit}"
    return f"Use '{method}': of {n_contenders} ways to a small model, it {merit}"


def what_it_saves(setting: Setting, method: str) -> str:
    """Its model's size and score, beside the whole ensemble's if that has a score."""
    large, score, subject = setting.whole_pool, model_score(setting), _its_model(setting, method)
    paired = setting.paired
    if score != setting.metric:
        is_max = direction_of(score) == "max"
        on_score = replace(setting.question, metric=score, higher_is_better=is_max)
        paired = on_score.pair(setting.rows[setting.rows["method"].isin([method, large])])
    if method not in paired.scores:
        return "None of its models was chosen and scored, so what it saves is not known."
    if large is not None and large != method and large in paired.scores:
        difference = gap(setting, paired, method, large, in_words(score))
        if saving := _saving(setting, method, large):
            return f"{subject} {saving}, and on average is {difference}."
        return f"Beside the whole ensemble, it is on average {difference}."
    size = setting.medians.loc[method].get(setting.size_column, np.nan)
    has_size = "" if np.isnan(size) else f"{_size_in_words(setting, size)} and "
    remedy = "; list the method 'full' to see what that saves" if large is None else ""
    median = number(paired.scores[method].median())
    return f"{subject} has {has_size}a median {in_words(score)} of {median}{remedy}."


def _its_model(setting: Setting, method: str) -> str:
    """Which point of a front the scores describe: by default the best in the first objective."""
    if not setting.of_fronts:
        return "Its model"
    own = [entry for entry in setting.study.get("methods", ()) if entry["label"] == method]
    given = [key for keys in (setting.study, *own) for key, value in keys.items() if value]
    if any(key.startswith("choose_") for key in given):
        return "The model chosen from its front"
    is_smallest = setting.objectives[0] in SIZE_OBJECTIVES
    return "Its smallest model" if is_smallest else "Its best-scoring model"


def _saving(setting: Setting, small: str, large: str) -> str:
    """Empty if a size is unknown."""
    measure = setting.size_column
    kept, of = setting.medians.loc[[small, large], measure]
    times = of / (kept or np.nan)
    if setting.over_datasets:  # whose sizes may be in different units
        sizes = by_split(setting.rows, measure).groupby("dataset").median()
        times = (sizes[large] / sizes[small]).median()
    if np.isnan(times):
        return ""
    saving = SAVINGS[measure].format(rough(times)) if times >= LEAST_SAVING else NO_SAVING
    whole_size = number(of) if measure == "cost" else whole(of)
    amounts = f" ({_size_in_words(setting, kept)} against {whole_size})"
    return f"{saving} the whole ensemble{'' if setting.over_datasets else amounts}"


def _size_in_words(setting: Setting, size: float) -> str:
    if setting.size_column == "cost":
        return f"a cost of {number(size)}"
    return counted(round(size), "tree node" if setting.size_column == "nodes" else "member")


def model_score(setting: Setting) -> str:
    """The column that scores one model: on fronts, their own objective's if it has a column."""
    if not setting.of_fronts:
        return setting.metric
    loss = loss_of(setting.rows) or "error"
    own = [loss if name == "error" else name for name in setting.objectives]
    own = [_COLUMNS.get(name, name) for name in own if name not in (*SIZE_OBJECTIVES, "error")]
    candidates = ("metric_error", *own, "brier", "squared")
    return next((name for name in candidates if name in setting.rows), setting.metric)


def _how_sure(setting: Setting, method: str) -> str:
    rivals = [label for label in contenders(setting) if label != method]
    units = setting.units if setting.over_datasets else f"{setting.units} on this data set"
    points = setting.rows[setting.rows["method"] == method].get("points")
    if points is not None and (n_empty := int(points.eq(0).sum())):
        return f"That is not sure: it missed the constraints in {n_empty} of {len(points)} runs."
    if not rivals:
        return f"That rests on {units}."
    if setting.too_few:
        return f"That is not sure: it rests on {units}, too few to tell any methods apart."
    behind = clearly_behind(setting, method)
    close = [label for label in rivals if label not in behind]
    everyone = listed(rivals) if len(rivals) == 1 else "all the others"
    if not close:
        return f"That is fairly sure: over {units}, it is significantly ahead of {everyone}."
    beaten = [label for label in rivals if label in behind]
    ahead = f"it is significantly ahead of {listed(beaten, most=1)}, but " if beaten else ""
    doubt = f"any lead over {listed(close, most=2)} could be chance"
    return f"That is not sure: over {units}, {ahead}{doubt}."


def clearly_behind(setting: Setting, leader: str) -> list[str]:
    """The ranking tests against its first row, so any methods ahead of the leader must go."""
    ranking = rank(replace(setting.paired, scores=setting.scores.loc[:, leader:]))
    return list(ranking["method"][~ranking["among_best"]])


def gap(setting: Setting, paired: Paired, method: str, other: str, score: str = "") -> str:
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

    def with_direction(excess: float) -> str:
        return f"{amount(excess)} {'worse' if excess > 0 else 'better'}" if excess else "the same"

    by = f" in {score}" if score else ""
    estimate, *ends = -effect if paired.higher_is_better else effect
    if np.isnan(ends).any():
        return f"{with_direction(estimate)}{by} (too few {setting.unit}s for an interval)"
    if ends[0] * ends[1] > 0:
        interval = f"{amount(min(ends, key=abs))} to {with_direction(max(ends, key=abs))}"
    else:
        interval = " to ".join(dict.fromkeys(map(with_direction, sorted(ends))))
    return f"{with_direction(estimate)}{by} ({1 - ALPHA:.0%} interval: {interval})"
