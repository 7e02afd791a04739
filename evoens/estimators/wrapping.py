"""Cloning, copying and pickling an estimator that is given a large model."""

import copy
from typing import Self, cast

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from evoens._types import Model
from evoens.models.members import unwrap_frozen

LEFT_OUT = ...  # stands in a pickle for the large model


class LargeModelWrapper(BaseEstimator):
    """A fitted `estimator` stays fitted in a clone, and is left out of a pickle after `fit`."""

    estimator: Model

    def _is_given_fitted(self) -> bool:
        """Whether `estimator` is used as it is."""
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        if not self._is_given_fitted():
            return cast(Self, super().__sklearn_clone__())
        bare = copy.copy(self)
        bare.estimator = None
        return cast(Self, clone(bare).set_params(estimator=self.estimator))

    # Copies keep what a pickle leaves out.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin

    def __getstate__(self) -> dict[str, object]:
        """Once fitted, pickle without the large model: to be rid of it is the point."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__() and self._is_given_fitted():
            state["estimator"] = LEFT_OUT
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        if isinstance(model := unwrap_frozen(self.estimator), BaseEstimator):
            inner = get_tags(model).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags
