"""The C headers under the real toolchains: their sizes, and their answers on an ATmega328."""

import re

import devices
import numpy as np
import pytest
from devicekit import SHAPES, rounded_model, rows_near_thresholds
from exportkit import random_model
from pytest import approx
from runtimes import STRICT

from evoens.models.embedded.inputs import to_integers
from evoens.models.embedded.packing import Packing
from evoens.models.export.formats import serialise
from evoens.models.foreign.large_model import decide
from evoens.models.table_model import encode

pytestmark = pytest.mark.skipif(not devices.have_toolchains(), reason="needs gcc for ARM and AVR")

EVERYTHING = """
int run(const int16_t *x) {
  uint16_t p[MODEL_CLASSES];
  model_probabilities(x, p);
  return p[1] + model_code(x[0], model_class_name(x[1]));
}"""


def header_of(model):
    return serialise(model, "embedded").decode()


@pytest.mark.parametrize("link", ["identity", "logistic", "softmax"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_flash_that_is_counted_is_a_close_bound(shape, link):
    model = rounded_model(link, **SHAPES[shape])
    source = devices.label_call(header_of(model), regression=link == "identity")
    as_cpp = link == ("identity", "logistic", "softmax")[list(SHAPES).index(shape) % 3]
    linked = [devices.link(source, target, STRICT, as_cpp) for target in devices.TARGETS]
    call = 8  # of the function, from a program
    assert call <= Packing(model).flash - max(each.flash for each in linked) < 170
    for each in linked:
        assert each.ram == 0
        assert all(name == "run" or "model_" in name for name in each.symbols)


@pytest.mark.parametrize("as_cpp", [False, True])
@pytest.mark.parametrize("target", devices.TARGETS)
def test_names_and_probabilities_need_no_library_or_ram(target, as_cpp):
    header = header_of(rounded_model("softmax", **SHAPES["sets"]))
    linked = devices.link(header + EVERYTHING, target, STRICT, as_cpp)
    assert linked.ram == 0
    assert not [name for name in linked.symbols if name.startswith(("__", "mem", "str"))]


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "no tree"])
def test_the_atmega_gives_exactly_the_models_answers(shape):
    link = ("softmax", "logistic", "identity")[list(SHAPES).index(shape) % 3]
    model = rounded_model(link, **SHAPES[shape])
    X = rows_near_thresholds(model, 40)
    more = """int32_t out[MODEL_SCORES]; model_scores(x, out); say(out[0]);
        #ifdef MODEL_CLASSES
        uint16_t p[MODEL_CLASSES]; model_probabilities(x, p); say(p[1]);
        #endif"""
    source = devices.label_call(header_of(model), regression=link == "identity")
    _, results, scores, *shares = devices.simulate(source, to_integers(model, X), more).T
    matrix = encode(X, range(X.shape[1]), model.categories)
    assert np.array_equal(scores * model.step, model.trees.decision_function(matrix)[:, 0])
    if shares:
        assert np.array_equal(results, decide(model.predict(X), 0.3))
        assert shares[0] / 32768 == approx(model.predict(X)[:, 1], abs=3e-4)


def test_the_atmega_reads_texts_from_flash():
    model = rounded_model("logistic", **SHAPES["only sets"])
    source = header_of(model) + 'int run(const int16_t *x) { return model_code(*x, "w3"); }'
    more = "say(pgm_read_byte(model_class_name(1)));"
    X = rows_near_thresholds(model, 1).astype(object)
    X.iloc[0, 0] = "w3"
    answers = devices.simulate(source, np.int16([[0], [1]]), more)[:, 1:]
    assert answers.tolist() == [[to_integers(model, X)[0, 0], ord("1")], [-1, ord("1")]]


@pytest.mark.parametrize("task", ["two", "several"])
def test_the_float_headers_label_needs_no_doubles(task):
    header = serialise(random_model(task, {}), "c").decode()
    label = devices.link(header + "int run(const float *x) { return model_label(x); }")
    whole = "int run(const float *x) { double p[MODEL_CLASSES]; return model_predict(x, p); }"
    assert "__aeabi_dadd" in devices.link(header + whole).symbols
    assert not [name for name in label.symbols if re.match(r"__(aeabi_(c?d|.*2d)|.*df)", name)]
