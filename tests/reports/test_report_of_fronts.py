import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from studykit import summary_of

from evoens import Constraint, plots
from evoens.reports import figures, findings, front_figures, rank_methods, verdicts
from evoens.reports.formats import to_csv
from evoens.studies import load_fronts, load_history, load_results, run_study

SMALL = {"datasets": ["cancer"], "pools": [{"size": 12}], "repeats": 2, "evaluations": 150}


def last_members(pool, size, rng):
    return [index >= len(pool) - size for index in range(len(pool))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("fronts")
    methods = ["nsga2", "random_search", "greedy", last_members, "full"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(front_figures, "MAX_OF_ROLE", {"strategy": 1})
        run_study(SMALL | {"objectives": ["error", "cost"], "methods": methods, "runs": 2}, out)
    return out


def test_the_page_ranks_by_utility_and_does_not_claim_a_lead_on_two_splits(folder):
    page = html.unescape((folder / "report.html").read_text(encoding="utf-8"))
    assert "gives the best trade-off between cross-entropy and tree nodes" in page
    assert "it rests on 2 repeats on this data set, too few to tell any methods apart" in page
    assert "2 are shown: the leading ones, and any of your own" in page
    assert {path.stem for path in folder.glob("figures/*")} == {
        *("trade-off-1", "boxes-1", "attainment-1", "selection-and-test-1", "hypervolume-1")
    }
    results = load_results(folder)
    ranking = rank_methods(results).set_index("method")
    means = results.groupby("method")["test_utility"].mean()
    assert ranking["mean"].to_dict() == pytest.approx(means.to_dict())
    assert set(ranking["units"]) == {2}
    assert "their mean counts as one score" in page


def test_the_page_says_what_each_method_was_given_and_what_set_the_scale(folder):
    page = html.unescape((folder / "report.html").read_text(encoding="utf-8"))
    assert re.search("nsga2: started from .* baselines; searched on .* out of bag", page)
    assert "random_search, greedy, last_members, full: selected on the validation rows" in page
    assert "cost: the cheapest member to the whole pool, on a log scale" in page
    assert "'nsga2' had a start from baselines' answers, and rows beyond the selection" in page
    assert "The truth was taken from the column 'class'" in summary_of(load_results(folder))


@pytest.mark.parametrize(("lead", "claim"), [(0.001, "but is not shown"), (0.1, "significantly")])
def test_a_yardsticks_lead_is_not_credited_to_a_search(folder, lead, claim):
    results = load_results(folder).query("repeat == 0 and run == 0")
    methods = ["nsga2", "greedy", "full"]
    cells = pd.concat([results[results["method"].isin(methods)]] * 20, ignore_index=True)
    noise = np.random.default_rng(0).uniform(0, 0.01, 20)
    utilities = np.column_stack([0.5 + noise + lead, 0.5 + noise[::-1], 0.9 + noise])
    cells = cells.assign(repeat=np.arange(60) // 3, test_utility=utilities.ravel())
    sentences = verdicts.findings(findings.compare(cells)[0])
    assert f"'nsga2' leads the searches and baselines, {claim}" in sentences[1]


@pytest.mark.parametrize(("utility", "is_shown"), [(1.0, True), (0.0, False)])
def test_the_boxes_leave_out_a_yardstick_only_if_it_comes_last(folder, utility, is_shown):
    results = load_results(folder)
    results.loc[results["method"] == "full", "test_utility"] = utility
    (setting,), _ = findings.compare(results)
    assert ("Of 5 methods, 4 are shown" not in figures.boxes(setting, 1).caption) == is_shown


def test_nobody_leads_if_every_front_is_empty(folder):
    assert summary_of(load_results(folder).assign(points=0)).startswith("No method found a point")


def test_progress_ends_at_the_results_and_colours_agree(folder):
    progress = plots.plot_hypervolume(load_history(folder), ax=Figure().add_subplot())
    surfaces = plots.plot_attainment(load_fronts(folder), ax=Figure().add_subplot())
    colours = {line.get_label(): line.get_color() for line in surfaces.lines}
    final = load_results(folder).groupby("method")["hypervolume"].median()
    assert [line.get_label() for line in progress.lines] == ["nsga2", "random_search"]
    for line in progress.lines:
        assert line.get_ydata()[-1] == pytest.approx(final[line.get_label()])
        assert line.get_color() == colours[line.get_label()]


def test_three_objectives_get_parallel_coordinates(tmp_path):
    objectives = ["error", "size", "roc_auc"]
    run_study(SMALL | {"objectives": objectives, "methods": ["greedy"], "repeats": 1}, tmp_path)
    assert (tmp_path / "figures" / "parallel-1.pdf").exists()


def test_indicators_that_were_scaled_apart_are_ranked_apart(folder):
    results = load_results(folder)
    results.loc[results["method"] == "greedy", "basis"] = "another loss"
    ranking = rank_methods(results)
    assert ranking[ranking["basis"] == "another loss"]["method"].tolist() == ["greedy"]
    assert "different objectives or losses are ranked apart" in summary_of(results)


def test_a_search_that_finds_nothing_feasible_ranks_last():
    hopeless = {"name": "nsga2", "constraints": [Constraint("accuracy", at_least=2)]}
    results = run_study(SMALL | {"objectives": ["error", "cost"], "methods": [hopeless, "first"]})
    assert rank_methods(results)["method"].tolist() == ["first", "nsga2"]
    assert "2 cells found no feasible point" in summary_of(results)


def test_no_formula_starts_after_a_semicolon_either(folder):
    results = load_results(folder).assign(method="x;=1+1; @A1")
    assert ",x;'=1+1;' @A1," in to_csv(results)
