"""A study's findings as plain text, for the terminal."""

import numpy as np
import pandas as pd

from evoens.reports.findings import compare
from evoens.reports.headline import findings
from evoens.reports.statistics import supported
from evoens.reports.tables import ranked_table
from evoens.reports.wording import counted, listed

SHOWN_SETTINGS = 3
LEFT_TO_THE_PAGE = ["quartiles", "trimmed mean"]


def summarise(results: pd.DataFrame) -> str:
    """Say what a study found, as `evoens compare` prints it.

    Parameters
    ----------
    results : DataFrame
        From `evoens.studies.load_results`, or as `evoens.studies.run_study` returns it.

    Returns
    -------
    str
        The findings in plain words, the ranked tables of the first few settings, and the caveats.
    """
    found, caveats = compare(results)
    parts = ["\n".join(map(_printable, findings(found)))]
    shown = found[:SHOWN_SETTINGS]
    for setting in shown:
        table = ranked_table(setting).drop(columns=LEFT_TO_THE_PAGE)
        names = table.pop("method") + np.where(supported(setting.ranking), " *", "")
        table.index = [_printable(name) for name in names]
        parts.append(f"{setting.title}:\n" * (len(found) > 1) + table.to_string())
    if len(found) > len(shown):
        parts.append(f"The report has {counted(len(found) - len(shown), 'more setting')}.")
    if found:
        control = found[0].named_control
        against = f"'{control}'" if control else "the first row"
        key = f"Scores are medians on test rows, and p is against {against}."
        if found[0].of_fronts:
            key += " Only hypervolume is on selection rows."
        if any(supported(setting.ranking).any() for setting in shown):
            key += " * The best, or not told apart from it."
        caveats.insert(0, key)
    datasets = results.attrs.get("study", {}).get("datasets", [])
    if targets := [*dict.fromkeys(entry["target"] for entry in datasets if "target" in entry)]:
        columns = "column" if len(targets) == 1 else "columns"
        caveats.append(f"The truth was taken from the {columns} {listed(targets)}.")
    return "\n\n".join([*parts, "\n".join(map(_printable, caveats))]).rstrip()


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
