"""A fixture for tests of what surrounds the search, which need not wait for evolution."""

from functools import partial

import pytest

from evoens.shrinking import small_model


@pytest.fixture(scope="module", autouse=True)
def without_evolution():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(small_model, "compress", partial(small_model.compress, evolve=False))
        yield
