"""A fitted ensemble: members and their weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from evoens._checks import check_memory, check_shares
from evoens._types import Array, Model, Table, Task
from evoens.models import exporting
from evoens.models.members import (
    FORESTS,
    VOTING,
    Member,
    count_nodes,
    read_ensemble,
    read_list,
    thaw,
)
from evoens.models.nodes import build_tree, is_tree, read_nodes


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """Fitted members whose predictions are averaged with `weights`.

    Make one with `Ensemble.from_estimator`. `classes` is None for regression.
    """

    members: Sequence[Member]
    weights: Array
    classes: Array | None
    n_features: int | None = None
    feature_names: Array | None = None
    takes_arrays: bool = True  # False where the members get X as the user gave it
    is_forest: bool = False

    @classmethod
    def from_estimator(cls, estimator: Model) -> "Ensemble":
        """Read a fitted forest, bagging, voting or AdaBoost model, or a list of fitted models.

        The models are shared, never changed.
        """
        model = thaw(estimator)
        model = getattr(model, "ensemble_", model)
        if isinstance(model, Ensemble):
            return model
        if isinstance(model, list | tuple):
            (members, classes), weights = read_list(list(model)), None
        else:
            members, classes, weights = read_ensemble(model)
        loose = isinstance(model, (list, tuple, *VOTING))
        source = members[0].model if isinstance(model, list | tuple) else model
        return cls(
            members,
            check_shares("the ensemble's weights", weights, len(members)),
            classes,
            getattr(source, "n_features_in_", None),
            getattr(source, "feature_names_in_", None),
            takes_arrays=not loose or _like_trees([member.model for member in members]),
            is_forest=isinstance(model, FORESTS),
        )

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"Ensemble({len(self)} members, {self.task})"

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def classes_(self) -> Array | None:
        """`classes`, under the name that scikit-learn's tools look for."""
        return self.classes

    @property
    def models(self) -> list[Model]:
        return [member.model for member in self.members]

    @property
    def costs(self) -> Array | None:
        """Each member's tree nodes, or None unless all are made of scikit-learn trees."""
        counts = [count_nodes(model) for model in self.models]
        return None if None in counts else np.array(counts, dtype=float)

    def subset(self, weights: ArrayLike) -> Self:
        """The ensemble with these weights, less the members whose weight is 0."""
        shares = check_shares("weights", weights, len(self))
        kept = np.flatnonzero(shares).tolist()
        return replace(self, members=[self.members[i] for i in kept], weights=shares[kept])

    def predictions(self, X: Table) -> Array:
        """Every member's output: (members, rows, classes), or (members, rows) for regression."""
        shape, predict = self._predictor(X)
        check_memory(f"a pool of shape {(len(self), *shape)}", 8 * len(self) * int(np.prod(shape)))
        predictions = np.empty((len(self), *shape))
        for i in range(len(self)):
            predictions[i] = predict(i)
        return predictions

    def outputs(self, X: Table) -> Iterator[Array]:
        """One member's output after another, as (rows, classes) or (rows, 1)."""
        shape, predict = self._predictor(X)
        return (predict(i).reshape(shape[0], -1) for i in range(len(self)))

    def leaves(self, X: Table) -> Array:
        """The node that each row reaches in each tree, of shape (members, rows)."""
        X = self.prepare(X)
        return np.array([m.model.tree_.apply(m.select(X)).astype(np.uint32) for m in self.members])

    def predict_proba(self, X: Table) -> Array:
        if self.classes is None:
            raise TypeError("a regression ensemble has no probabilities; use predict")
        return self._average(X)

    def predict(self, X: Table) -> Array:
        average = self._average(X)
        return average if self.classes is None else self.classes[average.argmax(axis=1)]

    def to_sklearn(self) -> Model:
        """A plain scikit-learn model with the same predictions, or a ValueError that says why not.

        Trees with equal or whole-number weights become a random forest, others a voting model.
        """
        return exporting.export(self)

    @property
    def all_trees(self) -> bool:
        return self.takes_arrays and all(is_tree(member.model) for member in self.members)

    @property
    def n_outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def _average(self, X: Table) -> Array:
        shape, predict = self._predictor(X)
        # Equal weights become exactly 1, so that ties fall as they do in a random forest.
        scaled = self.weights / self.weights.max()
        total = np.zeros(shape)
        for i in np.flatnonzero(scaled).tolist():
            total += predict(i) if scaled[i] == 1 else scaled[i] * predict(i)
        total /= scaled.sum()
        return total

    def _predictor(self, X: Table) -> tuple[tuple[int, ...], Callable[[int], Array]]:
        """The shape of one member's output on X, and a function from a member's index to it."""
        X, trees = self.prepare(X), self.all_trees
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        shape = (n_rows,) if self.classes is None else (n_rows, len(self.classes))

        def predict(i: int) -> Array:
            member = self.members[i]
            if trees:
                leaves: Array = member.model.tree_.apply(member.select(X))
                return np.take(member.node_values(self.n_outputs), leaves, axis=0).reshape(shape)
            output = member.predict(X, self.n_outputs)
            if output.shape != shape:
                raise ValueError(f"member {i} predicts shape {output.shape}, expected {shape}")
            return output

        return shape, predict

    def prepare(self, X: Table) -> Table:
        """X as the members take it, checked once for all of them."""
        if not self.takes_arrays:
            return X
        check_names(X, self.feature_names)
        if self.all_trees:
            finite = sparse.issparse(X) or "allow-nan"
            X = check_array(X, "csr", dtype=np.float32, ensure_all_finite=finite, input_name="X")
            if sparse.issparse(X):
                X = sparse.csr_matrix((X.data, *sparse.safely_cast_index_arrays(X)), X.shape)
        else:
            X = check_array(X, "csr", dtype=None, ensure_all_finite=False, input_name="X")
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, and the models {self.n_features}")
        return X

    def plain_trees(self) -> Self:
        """A copy whose trees are its own, each over all the features and all the classes."""
        assert self.n_features is not None
        columns = None if self.classes is None else np.arange(len(self.classes))
        members = []
        for member in self.members:
            nodes = read_nodes(member.model)
            if member.features is not None:
                splits = nodes["feature"] >= 0
                nodes["feature"][splits] = member.features[nodes["feature"][splits]]
            values = member.node_values(self.n_outputs)
            members.append(Member(build_tree(nodes, values, self.n_features, self.task), columns))
        return replace(self, members=members)


def check_names(X: Table, names: Array | None) -> None:
    if names is not None and hasattr(X, "columns") and list(X.columns) != list(names):
        raise ValueError(f"X must have the columns seen in fit, in order: {list(names)}")


def _like_trees(models: list[Model]) -> bool:
    """Whether all are trees over the same columns, so that X can be converted once."""
    return all(is_tree(model) for model in models) and (
        len({(m.n_features_in_, *getattr(m, "feature_names_in_", ())) for m in models}) == 1
    )
