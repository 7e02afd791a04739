import re
from itertools import combinations

import pytest
from explainkit import estimator_of, random_estimator, stump
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

from evoens import CompressedClassifier
from evoens.plots import plot_trees, trees

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def texts_of(ax):
    return [text.get_text() for text in ax.texts]


def assert_legible(ax):
    renderer = FigureCanvasAgg(ax.figure).get_renderer()
    boxes = [text.get_window_extent(renderer).padded(-1) for text in ax.texts]
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("own_axes", [False, True])
def test_every_leaf_is_drawn_and_no_texts_overlap(own_axes):
    small = random_estimator("softmax", 3)
    ax = plot_trees(small, ax=Figure((7, 5)).add_subplot() if own_axes else None)
    values = small.trees_.value[small.trees_.feature < 0]
    drawn = [float(text) for text in texts_of(ax) if re.fullmatch(r"[-+][\d.]+", text)]
    assert sorted(drawn) == sorted(values)
    assert "Tree 3, for class 'b'" in texts_of(ax)
    assert_legible(ax)


def test_yes_is_the_upper_branch():
    ax = plot_trees(estimator_of(stump(missing_left=True), ("v",)))
    height = {text.get_text(): text.get_window_extent().y0 for text in ax.texts}
    assert height["+2.00"] > height["v > 0.5"] > height["+1.00"]
    assert height["75%"] > height["25%"]


def test_long_lists_are_cut_and_names_are_never_typeset():
    towns = tuple(rf"$\town{i}$" for i in range(60))
    small = estimator_of(stump(categories={0: tuple(range(50))}), ("$a\n^$" * 30,), {0: towns})
    ax = plot_trees(small)
    assert "and 39 more}" in " ".join(texts_of(ax))
    assert_legible(ax)  # a formula would fail to parse


def test_a_large_model_is_drawn_in_part(monkeypatch):
    monkeypatch.setattr(trees, "_USUAL_LEAVES", 2)
    small = random_estimator()
    assert "Only 1 of the 6 trees are drawn." in texts_of(plot_trees(small))
    assert [t for t in texts_of(plot_trees(small, [6])) if t.startswith("Tree")] == ["Tree 6"]


def test_a_model_without_trees_or_counts():
    assert "There is no tree" in texts_of(plot_trees(random_estimator(n_trees=0)))[0]
    text = " ".join(texts_of(plot_trees(stump(counts=None, link="logistic"))))
    assert "no counts" in text
    assert "%" not in text


def test_bad_input():
    with pytest.raises(TypeError, match="model must be a CompressedClassifier"):
        plot_trees("model")
    with pytest.raises(NotFittedError):
        plot_trees(CompressedClassifier())
    with pytest.raises(TypeError, match="trees must be a list"):
        plot_trees(stump(), 1)
    with pytest.raises(ValueError, match="each of trees"):
        plot_trees(stump(), [0])
    with pytest.raises(ValueError, match="choose fewer"):
        plot_trees(stump(), [1] * 600)
