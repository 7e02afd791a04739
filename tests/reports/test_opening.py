"""The picture and the three sentences that open a report, and the terminal's summary."""

from xml.etree import ElementTree

import numpy as np
import pytest
from reportkit import make_store
from scipy import stats

from evoens import Objective
from evoens.plots.words import in_words
from evoens.reports import findings, opening, summarise
from evoens.reports.advice import advise
from evoens.reports.pictures import report_style
from evoens.studies import load_fronts, load_results, run_study


def advice_on(results):
    return advise(findings.compare(results)[0])


def with_nodes(folder, nodes, yardsticks=("full",), **options):
    results = load_results(make_store(folder, list(nodes), split={"test": 0.25}, **options))
    results.attrs["methods"] = {name: {"role": "yardstick"} for name in yardsticks}
    results["nodes"] = results["cost"] = results["method"].map(nodes)
    return results


def test_it_says_what_to_use_what_that_saves_and_how_sure_it_is(tmp_path):
    results = with_nodes(tmp_path, {"full": 900, "big": 950, "small": 75, "worse": 75})
    brier = results.pivot(index="repeat", columns="method", values="brier")
    excess = 100 * (brier["small"] - brier["full"]) / brier["full"].mean()
    margin = stats.t.isf(0.025, 9) * np.sqrt((1 / 10 + 1 / 3) * excess.var())
    low, mean, high = (f"{x:.2g}%" for x in excess.mean() + np.array([-margin, 0, margin]))
    assert advice_on(results).sentences == [
        "Use 'small': of 2 ways to a small model, it ranks first by Brier score.",
        "Its model is 12 times smaller than the whole ensemble (75 tree nodes against 900), "
        f"and on average is {mean} worse in Brier score (95% interval: {low} to {high} worse).",
        "That is fairly sure: over 10 repeats on this data set, it is significantly ahead of "
        "'worse'.",
    ]


def test_a_yardstick_that_wins_is_advised(tmp_path):
    results = with_nodes(tmp_path, {"boosted": 70, "ours": 75, "full": 900}, ("boosted", "full"))
    assert advice_on(results).method == "boosted"


def test_a_model_beyond_the_size_is_not_advised(tmp_path):
    results = load_results(make_store(tmp_path))
    results.loc[results["method"] == "a", "members"] = 100
    assert advice_on(results).method == "b"


def test_a_model_of_unknown_size_is_advised_with_no_claim_on_its_size(tmp_path):
    results = with_nodes(tmp_path, {"linear": np.nan, "ours": 75, "full": 900})
    use, saving, _ = advice_on(results).sentences
    assert use.startswith("Use 'linear'")
    assert "times" not in saving
    assert "better in Brier score" in saving


def test_a_model_that_calls_few_of_its_members_saves_their_cost(tmp_path):
    results = with_nodes(tmp_path, {"early exit": 900, "full": 900})
    results.loc[results["method"] == "early exit", "cost"] = 300
    assert "3 times cheaper than the whole ensemble" in advice_on(results).sentences[1]


def test_without_the_whole_ensemble_it_gives_the_models_own_size_and_score(tmp_path):
    results = with_nodes(tmp_path, {"a": 75, "b": 75})
    median = results[results["method"] == "a"]["brier"].median()
    saving = advice_on(results).sentences[1]
    assert saving.startswith(
        f"Its model has 75 tree nodes and a median Brier score of {median:.4f}"
    )


def test_a_saving_that_would_round_to_one_is_called_little(tmp_path):
    results = with_nodes(tmp_path, {"a": 880, "full": 900})
    assert "saves little or nothing" in advice_on(results).sentences[1]


def test_a_lead_that_could_be_chance_names_the_close_rival(tmp_path):
    results = with_nodes(tmp_path, {"a": 75, "b": 75, "c": 75, "d": 75, "full": 900})
    results.loc[results["method"] == "b", "brier"] -= 0.0099
    _, _, method = advice = advice_on(results)
    rival = {"a": "b", "b": "a"}[method]
    assert f"lead over '{rival}' could be chance" in advice.sentences[2]
    assert "significantly ahead of 'c' and 'd'" in advice.sentences[2]


def test_of_several_settings_the_most_frequent_winner_is_advised(tmp_path):
    results = load_results(make_store(tmp_path, sizes=[1, 2, 3]))
    results.loc[(results["method"] == "c") & (results["size"] > 1), "brier"] -= 0.1
    use = advice_on(results).sentences[0]
    assert use.startswith("Use 'c'")
    assert use.endswith("in 2 of 3 settings, such as size 2.")


@pytest.mark.parametrize("options", [{}, {"repeats": 2, "still_to_run": 1}, {"sizes": [1, 2, 3]}])
def test_the_summary_fits_a_screen_and_keeps_the_users_own_method(tmp_path, options):
    nodes = {f"{place} {'a long name ' * 5}": 1500 for place in range(30)}
    results = with_nodes(tmp_path, nodes | {"full": 1_200_000, "mine": 1500}, **options)
    results.attrs["methods"]["mine"] = {"own": True}
    lines = summarise(results).splitlines()
    assert len(lines) <= 24 - len(["Results:", "Report:"])
    assert max(map(len, lines)) <= 80
    assert {"mine", "full", "0"} <= {line.partition(" ")[0] for line in lines}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_budget_buys_the_point_that_the_selection_rows_prefer(sign):
    # Size and loss on selection rows, then on test rows. With hindsight one would take size 20.
    first = np.array([[10, 0.5, 10, 0.6], [20, 0.4, 20, 0.1], [40, 0.3, 40, 0.4]])
    second = np.array([[5, 0.9, 5, 0.9], [10, 0.5, 10, 0.4], [40, 0.2, 40, 0.2]])
    signs = np.array([1, sign])
    runs = [run * np.tile(signs, 2) for run in (first, second)]
    curve = opening.within_budgets(runs, higher_is_better=sign < 0)
    np.testing.assert_allclose(curve * signs, [[10, 0.5], [15, 0.25], [40, 0.3]])


def test_a_free_member_or_a_lone_point_still_gives_a_curve():
    free = np.array([[0, 0.5, 0, 0.5], [8, 0.2, 8, 0.3]])
    assert opening.within_budgets([free], False).tolist() == [[0, 0.5], [8, 0.3]]
    assert opening.within_budgets([free[:1]], False).tolist() == [[0, 0.5]]
    assert opening.within_budgets([free[1:]], False).tolist() == [[8, 0.3]]


FRONTS = {"datasets": ["cancer"], "pools": [{"size": 6}], "repeats": 2, "loss": "brier"}
FRONTS |= {"objectives": ["error", "cost"], "methods": ["first", "greedy", "full"]}


def test_the_axes_name_the_loss_and_the_cost(tmp_path):
    results, points = run_study(FRONTS, tmp_path, report=False), load_fronts(tmp_path)
    _, setting, method = advice_on(results)
    with report_style():
        picture = opening.of_fronts(points, setting, method, "cancer")
    for svg in picture.svg, picture.narrow_svg:
        texts = set(ElementTree.fromstring(svg).itertext())
        assert {"Brier score on test rows (lower is better)", "tree nodes"} <= texts
    assert in_words("cost", points.assign(cost=points["members"])) == "mean cost of a row"


def size_of_error(candidate):
    return 1 - candidate.prediction.max(axis=1).mean()


OWN = Objective(size_of_error, name="size of error, mine; all")


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({}, "Its best-scoring model"),
        ({"objectives": ["cost", "error"]}, "Its smallest model"),
        ({"choose_by": "knee"}, "The model chosen from its front"),
        ({"choose_within": {"cost": 2}}, "None of its models was chosen"),
        ({"loss": "roc_auc"}, "in ROC AUC ("),
        ({"methods": ["full"]}, "No smaller model ranks above the whole ensemble"),
        ({"objectives": [OWN, "cost"], "methods": ["first", "full", "single_best"]}, OWN.name),
    ],
)
def test_the_advice_on_fronts_says_which_model_and_score_it_means(keys, phrase):
    assert phrase in " ".join(advice_on(run_study(FRONTS | keys)).sentences)


def test_a_method_that_missed_the_constraints_is_not_sure():
    results = run_study(FRONTS)
    results.loc[results["repeat"] == 0, "points"] = 0
    assert advice_on(results).sentences[2].endswith("missed the constraints in 1 of 2 runs.")


def test_if_a_constant_wins_no_model_is_advised(tmp_path):
    results = with_nodes(tmp_path, {"prior": np.nan, "a": 75, "full": 900}, ("prior", "full"))
    assert advice_on(results).sentences[0].startswith("Use none of the small models")
