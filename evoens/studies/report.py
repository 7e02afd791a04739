"""Writes a study's results as a page, a spreadsheet, LaTeX tables and PDF figures."""

import base64
import json
import os
import re
import uuid
from pathlib import Path

import jinja2
import pandas as pd

from evoens.studies import figures, findings, tables
from evoens.studies.figures import Picture
from evoens.studies.findings import Setting, summarise
from evoens.studies.store import load_results, reading
from evoens.studies.tables import Grid

__all__ = ["summarise", "write_report"]

DRAWN_SETTINGS = 2  # a figure takes far longer than a table
SETTINGS_BY_DATASET = 6
MAX_SEARCHES = 3000
OURS = re.compile(
    r"(ranking|overview|datasets|hypervolume)-\d+\.tex"
    r"|(boxes|critical-difference|front|convergence)-\d+\.pdf"
)


def write_report(directory: str | os.PathLike[str]) -> Path:
    """Write results.csv, report.html, tables/ and figures/ from the store in `directory`.

    Returns the path of the page.
    """
    folder = Path(directory)
    results = load_results(folder)
    notes, results.attrs = results.attrs, {}
    _write(folder / "results.csv", tables.to_csv(results).encode())
    failures = tables.failures(results)
    results.attrs = notes
    found, caveats = findings.compare(results)
    with figures.report_style():
        sections = [_section(setting, index) for index, setting in enumerate(found, 1)]
        searches = _searches(folder, found[0]) if found else []
    overview = [tables.overview(found)] if len(found) > 1 else []

    parts = [*overview, *(part for section in sections for part in section), *searches]
    files = dict(_file(folder, part) for part in parts)
    for path, content in files.items():
        _write(path, content)
    for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
        if path not in files and OURS.fullmatch(path.name):  # from results that have since changed
            path.unlink(missing_ok=True)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("report.html.jinja").render(
        finding=findings.finding(found),
        caveats=caveats,
        overview=overview,
        sections=[
            (setting.title, findings.verdict(setting), section)
            for setting, section in zip(found, sections, strict=True)
        ],
        drawn=DRAWN_SETTINGS,
        by_dataset=SETTINGS_BY_DATASET,
        searches=searches,
        failures=failures,
        description=json.dumps(notes["study"], indent=2, ensure_ascii=False),
        **notes,
    )
    _write(folder / "report.html", page.encode())
    return folder / "report.html"


def _section(setting: Setting, index: int) -> list[Grid | Picture]:
    parts: list[Grid | Picture | None] = [tables.ranking(setting, index)]
    if setting.over_datasets and index <= SETTINGS_BY_DATASET:
        parts.append(tables.datasets(setting, index))
    if index <= DRAWN_SETTINGS:
        parts += [figures.boxes(setting, index), figures.ranks(setting, index)]
    return [part for part in parts if part is not None]


def _searches(folder: Path, setting: Setting) -> list[Grid | Picture]:
    """Fronts and convergence in one setting. A large study's details would not fit in memory."""
    keys = ["dataset", "repeat", "fold", "method"]
    query = f"""SELECT {", ".join(keys)}, details FROM cells
        WHERE pool = ? AND size IN (0, ?) AND error IS NULL AND details != '{{}}'
        ORDER BY repeat, fold, dataset, method LIMIT {MAX_SEARCHES}"""
    with reading(folder) as store:
        values = (setting.rows["pool"].iloc[0], setting.size)
        cells = store.connection.execute(query, values).fetchall()
    if not cells:
        return []
    details = pd.DataFrame(cells, columns=[*keys, "details"])
    rows = setting.rows.merge(details.assign(details=details["details"].map(json.loads)), on=keys)
    if rows.empty:  # they finished after the results were read
        return []
    dataset = rows["dataset"].iloc[0]
    first, where = rows[rows["dataset"] == dataset], f"{dataset} at {setting.title}"
    parts = [
        figures.front(first, where),
        figures.convergence(first, where),
        tables.hypervolume(rows, setting.title),
    ]
    return [part for part in parts if part is not None]


def _file(folder: Path, part: Grid | Picture) -> tuple[Path, bytes]:
    if isinstance(part, Grid):
        return folder / "tables" / f"{part.name}.tex", part.latex().encode()
    return folder / "figures" / f"{part.name}.pdf", part.pdf


def _write(path: Path, content: bytes) -> None:
    """All or nothing, so that a full disk leaves the previous file whole."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
