"""Writes a study's results as a page, a spreadsheet, LaTeX tables and PDF figures."""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
import pandas as pd

from evoens._files import write_files
from evoens.plots.tables import without_notes
from evoens.reports import figures, front_figures, opening, tables, verdicts
from evoens.reports.advice import advise
from evoens.reports.conditions import conditions
from evoens.reports.findings import Setting, compare, small_print
from evoens.reports.formats import Grid, to_csv
from evoens.reports.pictures import Picture, report_style
from evoens.store.tables import load_fronts, load_history, load_results

DRAWN_SETTINGS = 2  # a figure takes far longer than a table
DRAWN_DATASETS = 4
SETTINGS_BY_DATASET = 6
MAX_SEARCHES = 3000  # cells whose details or fronts are read at once
OURS = re.compile(
    r"(ranking|effects|indicators|overview|datasets|hypervolume)-\d+\.tex"
    r"|(trade-off|boxes|critical-difference|sizes|front|convergence"
    r"|attainment|parallel|selection-and-test|hypervolume)-\d+\.pdf"
)

Part: TypeAlias = Grid | Picture


def write_report(directory: str | os.PathLike[str]) -> Path:
    """Write a study's page, spreadsheet, LaTeX tables and PDF figures from its store.

    Nothing is run, so this works on an unfinished study too.

    Parameters
    ----------
    directory : str or path
        The study's folder. It gets ``report.html``, ``results.csv``, ``tables/`` and ``figures/``.

    Returns
    -------
    Path
        The page. It opens with test score against cost on the first data set, or with fronts that
        have no cost, and says what to use, what that saves and how sure it is. The tables follow:
        ``ranking``, ``effects``, ``datasets``, ``indicators`` and ``overview``, where they apply.

    Notes
    -----
    The page ranks the first 60 settings of pool and size, gives tables by data set for 6 and box
    plots for 2. It draws the first 4 data sets, and fronts from about 3,000 cells of each. A figure
    shows at most 40 methods, and one of fronts the best few of each kind; your own are never left
    out. The critical-difference diagram is left out if it could show no difference.
    """
    folder = Path(directory)
    results = load_results(folder)
    found, caveats = compare(results)
    sentences, advised, method = advise(found)
    overview = [tables.overview(found)] if len(found) > 1 else []
    with report_style():
        sections = [_section(setting, index) for index, setting in enumerate(found, 1)]
        topics = _topics(folder, results, found) if found else {}
        picture = _opening(folder, results, advised, method) if advised and method else None
    if picture is None and topics:  # such as for fronts with no cost
        picture = next(iter(topics.values())).pop(0)
    parts = [*filter(None, [picture]), *overview]
    parts += [part for group in (*sections, *topics.values()) for part in group]
    page = _page(
        picture=picture,
        advice=sentences,
        method=method,
        what_it_is=results.attrs["methods"].get(method, {}).get("summary"),
        findings=verdicts.findings(found) if advised else [],
        small_print=list(small_print(results, found)),
        caveats=caveats,
        overview=overview,
        sections=[
            (setting.title, verdicts.verdict(setting), section)
            for setting, section in zip(found, sections, strict=True)
        ],
        topics=topics,
        failures=tables.failures(without_notes(results)),
        conditions=conditions(results.attrs),
        scales=results.attrs.get("scales"),
        drawn=DRAWN_SETTINGS,
        by_dataset=SETTINGS_BY_DATASET,
        description=json.dumps(results.attrs["study"], indent=2, ensure_ascii=False),
        **{key: results.attrs[key] for key in ("study", "datasets", "budgets", "versions")},
    )
    files = dict(_file(folder, part) for part in parts)
    files[folder / "results.csv"] = to_csv(without_notes(results)).encode()
    files[folder / "report.html"] = page.encode()
    _replace_files(folder, files)
    return folder / "report.html"


def _opening(folder: Path, results: pd.DataFrame, setting: Setting, method: str) -> Part | None:
    if not (datasets := _scored_datasets(setting)):
        return None
    dataset = datasets[0]
    if not setting.study.get("objectives"):
        cells = results[(results["pool"] == setting.keys["pool"]) & (results["dataset"] == dataset)]
        return opening.of_sizes(cells, setting, method, dataset)
    points = _points(folder, _cells_on(dataset, setting))
    return None if points.empty else opening.of_fronts(points, setting, method, dataset)


def _section(setting: Setting, index: int) -> list[Part]:
    parts: list[Part | None] = [tables.ranking(setting, index), tables.effects(setting, index)]
    if setting.over_datasets and index <= SETTINGS_BY_DATASET:
        parts.append(tables.datasets(setting, index))
    parts.append(tables.front_indicators(setting, index))
    if index <= DRAWN_SETTINGS:
        parts += [figures.boxes(setting, index), figures.ranks(setting, index)]
    return [part for part in parts if part is not None]


def _topics(folder: Path, results: pd.DataFrame, found: list[Setting]) -> dict[str, list[Part]]:
    """The page's further sections by their headings, mostly of the first setting."""
    setting = found[0]
    datasets = _scored_datasets(setting)
    if setting.study.get("objectives"):
        # Methods of another loss cannot share the first figures, so they get their own.
        by_basis = {other.keys.get("basis"): other for other in reversed(found)}
        apart = [other for other in reversed(by_basis.values()) if other is not setting]
        shown = [(setting, dataset) for dataset in datasets]
        shown += [
            (other, _scored_datasets(other)[0]) for other in apart[:DRAWN_DATASETS] if datasets
        ]
        topics = {"Fronts": _fronts(folder, shown)}
    else:
        cells = results[results["pool"] == setting.keys["pool"]]
        sizes: list[Part | None] = [
            figures.sizes(cells[cells["dataset"] == dataset], setting, dataset, index)
            for index, dataset in enumerate(datasets, 1)
        ]
        topics = {"Score against size": sizes, "Fronts and convergence": _searches(folder, setting)}
    drawn = {heading: [part for part in parts if part] for heading, parts in topics.items()}
    return {heading: parts for heading, parts in drawn.items() if parts}


def _scored_datasets(setting: Setting) -> list[str]:
    scored = setting.rows.dropna(subset=setting.metric)
    return list(scored["dataset"].unique()[:DRAWN_DATASETS])


def _fronts(folder: Path, shown: list[tuple[Setting, str]]) -> list[Part | None]:
    parts: list[Part | None] = []
    for index, (setting, dataset) in enumerate(shown, 1):
        rows, cells = setting.rows[setting.rows["dataset"] == dataset], _cells_on(dataset, setting)
        if (fronts := _points(folder, cells)).empty:
            continue
        where = f"{dataset} ({fronts['basis'].iloc[0]})"
        parts.append(front_figures.parallel(fronts, setting, where, index))
        parts.append(front_figures.attainment(fronts, setting, where, index))
        if index == 1:
            parts.append(front_figures.selection_and_test(fronts, setting, where))
            history = load_history(folder, **cells)
            history = history[history["basis"] == fronts["basis"].iloc[0]]
            parts.append(front_figures.progress(history, rows, setting, where))
    return parts


def _cells_on(dataset: str, setting: Setting) -> dict[str, Any]:
    """The filters for a setting's cells on one data set, or for as many as are drawn."""
    rows = setting.rows[setting.rows["dataset"] == dataset]
    return {
        "dataset": dataset,
        "pool": setting.keys["pool"],
        "method": list(rows["method"].unique()),
        "repeat": _first_repeats(rows),
    }


def _points(folder: Path, cells: dict[str, Any]) -> pd.DataFrame:
    points = load_fronts(folder, weights=False, **cells)
    # A study that is ranked by a plain score can have fronts of several losses in one setting.
    return points[points["basis"].isin(points["basis"][:1])]


def _searches(folder: Path, setting: Setting) -> list[Part | None]:
    """Fronts and convergence in one setting of an ordinary study."""
    rows = load_results(
        folder,
        details=True,
        pool=setting.keys["pool"],
        size=[None, setting.keys["size"]],
        repeat=_first_repeats(setting.rows),
    )
    rows = rows[rows["error"].isna()]
    if rows.empty:
        return []
    dataset = rows["dataset"].iloc[0]
    first, where = without_notes(rows[rows["dataset"] == dataset]), f"{dataset} at {setting.title}"
    return [
        figures.front(first, setting.methods, where),
        figures.convergence(first, setting.methods, where),
        tables.hypervolume(rows, setting.title),
    ]


def _first_repeats(rows: pd.DataFrame) -> list[int]:
    """At least one, and no more than keep a large study's details within memory."""
    cells_so_far = rows["repeat"].value_counts().sort_index().cumsum()
    return list(cells_so_far.index[: max(1, (cells_so_far <= MAX_SEARCHES).sum())].tolist())


def _page(**contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html.jinja").render(**contents)


def _replace_files(folder: Path, files: dict[Path, bytes]) -> None:
    for path in files:
        path.parent.mkdir(exist_ok=True)
    write_files(files)
    for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
        if path not in files and OURS.fullmatch(path.name):  # from results that have since changed
            path.unlink(missing_ok=True)


def _file(folder: Path, part: Part) -> tuple[Path, bytes]:
    if isinstance(part, Grid):
        return folder / "tables" / f"{part.name}.tex", part.latex().encode()
    return folder / "figures" / f"{part.name}.pdf", part.pdf
