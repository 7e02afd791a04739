"""A study's settings and finished cells, in one SQLite file."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import filelock
import pandas as pd

FILE = "study.sqlite"
APPLICATION_ID = 0x45564F45  # "EVOE"
FORMAT = 1
OUTPUTS = ("results.csv", "report.html")

Json: TypeAlias = dict[str, Any]

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE versions (value TEXT PRIMARY KEY);
CREATE TABLE cells (
    dataset TEXT, pool TEXT, repeat INTEGER, fold INTEGER, method TEXT, size INTEGER,
    members INTEGER, nodes INTEGER, evaluations INTEGER, seconds REAL, error TEXT,
    scores TEXT NOT NULL, details TEXT NOT NULL,
    PRIMARY KEY (dataset, pool, repeat, fold, method, size)
);
COMMIT;
"""


class Group(NamedTuple):
    """The cells that share a split and a pool."""

    dataset: str
    pool: str
    repeat: int
    fold: int


class Cell(NamedTuple):
    method: str
    size: int  # 0 for a method that takes no size, as a key cannot be NULL


class Record(NamedTuple):
    """How a cell ended. `scores` and `details` are JSON, so a bad value fails its own cell."""

    members: int | None = None
    nodes: int | None = None
    evaluations: int | None = None
    seconds: float | None = None
    error: str | None = None
    scores: str = "{}"
    details: str = "{}"
    versions: str | None = None


class Store:
    """The queries. `reading` and `writing` open one."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def notes(self) -> Json:
        rows = self.connection.execute("SELECT key, value FROM notes")
        return {key: json.loads(value) for key, value in rows}

    def note(self, **notes: object) -> None:
        with self.connection:
            rows = [(key, json.dumps(value)) for key, value in notes.items()]
            self.connection.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    def finished(self, group: Group) -> set[Cell]:
        query = """SELECT method, size FROM cells
            WHERE dataset = ? AND pool = ? AND repeat = ? AND fold = ? AND error IS NULL"""
        return set(map(Cell._make, self.connection.execute(query, group)))

    def in_use(self) -> dict[str, set[Any]]:
        """The data sets, pools, methods, sizes and repeats that have a finished cell."""
        query = "SELECT DISTINCT {} FROM cells WHERE error IS NULL"
        return {
            f"{column}s": {value for (value,) in self.connection.execute(query.format(column))}
            for column in ("dataset", "pool", "method", "size", "repeat")
        }

    def count(self) -> tuple[int, int]:
        """The numbers of finished and of failed cells."""
        query = "SELECT count(*) - count(error), count(error) FROM cells"
        finished, failed = self.connection.execute(query).fetchone()
        return finished, failed

    def first_error(self) -> str:
        query = "SELECT method || ': ' || error FROM cells WHERE error IS NOT NULL ORDER BY rowid"
        return str(self.connection.execute(query).fetchone()[0])

    def begin(self, **notes: object) -> None:
        """Start a run: drop earlier failures and record the settings, in one transaction."""
        # A commit to the write-ahead log survives a kill and does not wait for the disk.
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.connection.execute("PRAGMA synchronous = NORMAL")
        self.connection.execute("DELETE FROM cells WHERE error IS NOT NULL")
        self.note(**notes)

    def add(self, group: Group, cell: Cell, record: Record) -> None:
        with self.connection:
            query = "INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self.connection.execute(query, (*group, *cell, *record[:-1]))
            if record.versions:
                self.connection.execute("INSERT OR IGNORE INTO versions VALUES (?)", record[-1:])


def _is_empty(connection: sqlite3.Connection, path: Path) -> bool:
    """Whether the file has nothing in it yet. Anything but a store we can read is refused."""
    application, version, tables = connection.execute(
        """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version"""
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise ValueError(f"{path} is not an evoens store")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this evoens reads up to {FORMAT}; upgrade evoens"
        )
    return not tables


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot use {path}: {error}. If the disk is full, make room and run the same "
            "command again; finished cells are kept"
        ) from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is damaged or is not an evoens store: {error}") from error


@contextmanager
def reading(directory: Path) -> Iterator[Store]:
    with ExitStack() as stack:
        path = directory / FILE
        connection = stack.enter_context(_connected(path)) if path.is_file() else None
        if connection is None or _is_empty(connection, path) or not Store(connection).notes():
            raise ValueError(f"{directory} holds no study; make one with evoens compare or run")
        connection.execute("BEGIN")  # one view of a store that may be growing
        yield Store(connection)


@contextmanager
def writing(directory: Path) -> Iterator[Store]:
    """The store in `directory`, created if need be, with every other writer kept out."""
    path = directory / FILE
    if not path.exists():
        for name in OUTPUTS:
            if (directory / name).exists():
                raise ValueError(
                    f"{directory / name} exists and belongs to no study; choose another --out"
                )
    if directory.is_file():
        raise ValueError(f"{directory} is a file; --out must be a folder")
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(directory / ".lock", timeout=0))
        except filelock.Timeout:
            raise ValueError(
                f"another run is writing to {directory}; wait for it or choose another --out"
            ) from None
        connection = stack.enter_context(_connected(path))
        if _is_empty(connection, path):
            connection.executescript(_SCHEMA)
        yield Store(connection)
        # Without its log the file can be read from a folder that is not writable. A reader who
        # has it open prevents this, which does no harm.
        connection.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = DELETE")


def load_results(directory: str | os.PathLike[str], details: bool = False) -> pd.DataFrame:
    """A study's results so far, one row per cell, in the order of its description.

    `details=True` adds a column of dicts with each search's front and history, a failure's
    traceback, and measures that are not numbers. The study's settings are in `.attrs`.
    """
    keys = [*Group._fields, *Cell._fields]
    columns = [*keys, *Record._fields[: -1 if details else -2]]
    with reading(Path(directory)) as store:
        notes = store.notes()
        rows = store.connection.execute(f"SELECT {', '.join(columns)} FROM cells").fetchall()
        versions = store.connection.execute("SELECT value FROM versions ORDER BY rowid").fetchall()
    rank = {
        key: {entry["label"]: place for place, entry in enumerate(notes["study"][key])}
        for key in ("datasets", "pools", "methods")
    }
    rows.sort(
        key=lambda r: (
            rank["datasets"][r[0]],
            rank["pools"][r[1]],
            *r[2:4],
            rank["methods"][r[4]],
            r[5],
        )
    )
    cells = pd.DataFrame(rows, columns=columns, dtype=object)
    cells["size"] = cells["size"].where(cells["size"] != 0)
    cells = cells.astype(
        dict.fromkeys(["dataset", "pool", "method"], str)
        | dict.fromkeys(["repeat", "fold"], int)
        | dict.fromkeys(["size", "members", "nodes", "evaluations"], "Int64")
        | {"seconds": float}
    )
    scores = pd.DataFrame(map(json.loads, cells.pop("scores")), index=cells.index, dtype=float)
    frame = cells.join(scores.reindex(columns=list(dict.fromkeys([*notes["scores"], *scores]))))
    if details:
        frame["details"] = frame.pop("details").map(json.loads)
    study = notes["study"]
    frame.attrs = {
        "study": study,
        "datasets": {entry["label"]: entry["description"] for entry in study["datasets"]},
        "versions": [json.loads(value) for (value,) in versions],
        "budgets": {m["label"]: m["evaluations"] for m in study["methods"] if "evaluations" in m},
        "expected_cells": notes["expected_cells"],
    }
    return frame
