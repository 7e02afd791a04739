"""A study's findings as plain text that fits a terminal's screen."""

import textwrap

import numpy as np
import pandas as pd

from evoens.plots.drawing import shortened
from evoens.reports.advice import advise, model_score
from evoens.reports.findings import Setting, compare
from evoens.reports.statistics import supported
from evoens.reports.wording import listed, number, p_value, whole

WIDTH = 80
HEIGHT = 22  # the commands add two lines, on where the files are
FEWEST_ROWS = 3
LONGEST_NAME = 30


def summarise(results: pd.DataFrame) -> str:
    """Say what a study found, as `evoens compare` prints it.

    Parameters
    ----------
    results : DataFrame
        From `evoens.studies.load_results`, or as `evoens.studies.run_study` returns it.

    Returns
    -------
    str
        What to use, what it saves and how sure that is; as many of the best methods as fit a
        screen, with your own; and anything that went wrong. `rank_methods` has every method.
    """
    found, caveats = compare(results)
    advice = advise(found)
    datasets = results.attrs.get("study", {}).get("datasets", [])
    if targets := [*dict.fromkeys(entry["target"] for entry in datasets if "target" in entry)]:
        columns = "column" if len(targets) == 1 else "columns"
        caveats.append(f"The truth was taken from the {columns} {listed(targets)}.")
    above, below = _wrapped([" ".join(advice.sentences)]), _wrapped(caveats)
    if advice.setting is None or advice.method is None:
        return "\n".join([*above, *below])
    table = _table(advice.setting, advice.method, HEIGHT - len(above) - len(below) - 1)
    return "\n".join([*above, "", *table, *below])


def _table(setting: Setting, method: str, height: int) -> list[str]:
    """The best methods with a header and a key, in about so many lines."""
    ranking = setting.ranking.set_index("method")
    is_starred = supported(ranking)
    against = "the control" if setting.named_control else "the top row"
    key = f"Test medians; p is against {against}." if len(ranking) > 1 else "Test medians."
    key += " * The best, or not told from it." if is_starred.any() else ""

    n_rows = height - 1 - len(_wrapped([key]))
    shown, omission = list(ranking.index), []
    if len(shown) > n_rows:
        wanted = {method, setting.whole_pool, setting.named_control}
        kept = [label for label in shown if label in wanted or setting.methods.is_own(label)]
        kept = [*dict.fromkeys([method, *kept, *shown])][: max(n_rows - 1, FEWEST_ROWS)]
        shown = [label for label in shown if label in kept]
    if len(shown) < len(ranking):
        omission = [f"... and {len(ranking) - len(shown)} more, which are in the report"]

    size = setting.size_column
    formats = {setting.metric: number, "p": p_value, model_score(setting): number}
    formats |= {} if setting.of_fronts else {"accuracy": number}
    formats |= {size: number if size == "cost" else whole, "seconds": "{:.2f}".format}
    values = setting.medians.assign(**{setting.metric: ranking["median"], "p": ranking["p_value"]})
    values = values.reindex(index=shown, columns=list(formats)).dropna(axis="columns", how="all")
    cells = pd.DataFrame({name: values[name].map(formats[name]) for name in values})
    stars = np.where(is_starred[shown], " *", "")
    cells.index = [shortened(m, LONGEST_NAME) + s for m, s in zip(shown, stars, strict=True)]
    return [*cells.to_string().splitlines(), *omission, *_wrapped([key])]


def _wrapped(paragraphs: list[str]) -> list[str]:
    printable = ("".join(filter(str.isprintable, text)) for text in paragraphs)
    return [line for text in printable for line in textwrap.wrap(text, WIDTH)]
