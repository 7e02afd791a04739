"""The flags that say how to read a data file, for every command that reads one."""

import argparse
from typing import Any

from evoens.cli.arguments import name_list

_MANY: dict[str, Any] = {"type": name_list, "action": "extend", "metavar": "A,B"}

# Each key is a keyword of `load_dataset`, and each value the settings of its flag.
READING_FLAGS: dict[str, dict[str, Any]] = {
    "target": {"metavar": "COLUMN", "help": "the column to predict (default: the last)"},
    "task": {"choices": ("classification", "regression")},
    "drop": {**_MANY, "help": "columns to leave out"},
    "categorical": {**_MANY, "help": "columns to read as text"},
    "groups": {"metavar": "COLUMN", "help": "rows that share its value are never split up"},
    "time": {"metavar": "COLUMN", "help": "split in its order, and test on the latest rows"},
    "positive": {**_MANY, "help": "the positive class; all others become one class"},
    "positive_share": {
        "type": float,
        "metavar": "SHARE",
        "help": "thin the positives to this share",
    },
    "missing": {
        "action": "append",
        "metavar": "MARK",
        "help": "a further mark for a missing value",
    },
    "header": {"action": argparse.BooleanOptionalAction, "help": "whether row 1 names the columns"},
    "row_names": {"action": "store_true", "default": None, "help": "column 1 only names the rows"},
    "skip_rows": {"type": int, "metavar": "N", "help": "lines above the table"},
    "separator": {"metavar": "CHAR", "help": "one character, tab or space"},
    "decimal": {"metavar": "CHAR", "help": "the decimal mark, a point or a comma"},
    "transpose": {"action": "store_true", "default": None, "help": "each column is a sample"},
    "encoding": {"metavar": "NAME", "help": "of the text (default: UTF-8)"},
    "format": {"metavar": "NAME", "help": "csv, tsv, xlsx, parquet, arff, keel, libsvm or npz"},
}


def add_reading_flags(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group("how to read the file")
    for keyword, settings in READING_FLAGS.items():
        if keyword not in without:
            group.add_argument(f"--{keyword.replace('_', '-')}", **settings)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The reading flags that were given, as keywords of `load_dataset`."""
    given = {keyword: getattr(arguments, keyword, None) for keyword in READING_FLAGS}
    return {keyword: value for keyword, value in given.items() if value is not None}
