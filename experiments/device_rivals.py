"""Rivals on a Cortex-M0: emlearn's trees, and linear models and networks with 8-bit weights.

All take `const int16_t *x`. Scaling each column linearly, coding categories and filling gaps
happen outside the counted flash. Each rival gives a row for each of its candidate models.
"""

import copy
import warnings
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from compression_rivals import split
from devices import link
from scipy.stats import rankdata, zscore
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

COLUMNS = ["model", "flash", "validation", "test"]
BUDGETS = 256, 384, 512, 1024, 2048, 4096, 8192  # each gets the widest network that fits
STAGES = (0.02, 500), (0.02, 1000), (0.005, 700), (0.001, 300)  # learning rate, and batches
TREE_LEAVES = np.unique(np.geomspace(2, 2048, 41).round().astype(int)).tolist()
FOREST_LEAVES = 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 2048
FOREST_TREES = 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48

# A linear model has 0 outputs: its units are the scores. A category comes as its weight's index.
_LAYERS = """#include <stdint.h>
static const int8_t weights[] = {{{0}}};
static const int16_t biases[] = {{{1}}};
int32_t run(const int16_t *x) {{
  const int8_t *w = weights;
  int32_t out[{outputs} + 1], s, top = INT32_MIN, best = 0;
  for (int k = 0; k < {outputs}; k++) out[k] = biases[{units} + k] * {last_unit};
  for (int u = 0; u < {units}; u++, w += {width} + {outputs}) {{
    s = biases[u] * {unit};
    for (int i = 0; i < {n}; i++) s += w[i] * x[i];
    for (int i = {n}; i < {columns}; i++) s += w[x[i]] * {lift};
    if (!{outputs} && s > top) top = s, best = u;
    if (s > 0) for (int k = 0; k < {outputs}; k++) out[k] += w[{width} + k] * (s >> {shift});
  }}
  for (int k = 0; k < {outputs}; k++) if ((s = out[k]) > top) top = s, best = k;
  return {classes} > 2 ? best : {classes} ? s > 0 : s;
}}"""


def score(prediction, y):
    """AUC for two classes, accuracy for more, and R2 for a regression."""
    if prediction.ndim == 1:
        return 1 - np.mean((prediction - y) ** 2) / np.var(y)
    if prediction.shape[1] > 2:
        return np.mean(prediction.argmax(axis=1) == y)
    ranks = rankdata(prediction[:, 1])[y == 1]
    return (ranks.mean() - (len(ranks) + 1) / 2) / np.sum(y == 0)


def coded(data):
    """The three parts as numbers without gaps, and each column's count of categories, or 0."""
    X, y = data.training
    rows, sizes = pd.concat([part[0] for part in data[:3]]), []
    for name in X:
        if X[name].dtype == "category":  # coded in the order of mean target, which suits trees
            codes = rows[name].cat.codes
            seen = pd.Series(y).groupby(codes.to_numpy()[: len(y)])
            order = seen.mean().rank(method="first") - 1
            rows[name] = codes.map(order).fillna(order[seen.size().idxmax()])
        else:
            rows[name] = rows[name].astype(float).fillna(X[name].median())
            rows[name] = rows[name].clip(X[name].min(), X[name].max())  # scaling saturates
        sizes.append(len(order) if X[name].dtype == "category" else 0)
    ends = np.cumsum([len(y), len(data.validation[1])])
    return np.split(rows.to_numpy(float), ends), np.array(sizes)


def int16(values):
    return np.round(values).clip(-(2**15), 2**15 - 1).astype(np.int64)


def emlearn_forests(name, seed):
    """Trees and random forests. Only those that no smaller one beats on validation are linked."""
    data, found = split(name, seed), []
    for forest, label, cost, rows in _forests(data, seed):
        alone = len(forest) == 1
        soft = [6] if data.n_classes == 2 else [] if alone else [4]
        for leaves in TREE_LEAVES if alone else FOREST_LEAVES:
            trees = [_cut(tree, leaves, data) for tree in forest[: 2**15 // leaves]]
            for bits in [0, *soft] if data.n_classes else [32]:  # emlearn's leaf_bits
                for count, output in enumerate(_votes(trees, bits, rows[1]), 1):
                    if alone or count in FOREST_TREES:
                        size = cost * sum(tree.tree_.node_count // 2 for tree in trees[:count])
                        merit = score(output, data.validation[1])
                        found.append((size, -merit, bits, label, trees[:count], rows[2]))
    # Kinds differ in their fixed cost, so each has its own front, thinned to steps of size.
    best, front, table = {}, {}, []
    for size, loss, bits, label, trees, rows in sorted(found, key=lambda each: each[:2]):
        if loss < best.get(kind := (bits, len(trees) == 1), np.inf):
            step = int(np.interp(np.log2(size + 1), [0, 8, 10, 16], [0, 48, 54, 63]))
            best[kind], front[kind, step] = loss, (size, -loss, bits, label, trees, rows)
    for size, merit, bits, label, trees, rows in front.values():
        *_, output = _votes(trees, bits, rows)
        for method in ["inline"] * (size < (768 if bits else 1024)) + ["loadable"] * (size > 384):
            source, flags = _emlearn_source(trees, bits, method)
            text = f"{len(trees)} x {trees[0].get_n_leaves()} {label}, {bits} bits, {method}"
            table.append((text, link(source, flags=flags).flash, merit, score(output, data[2][1])))
    return pd.DataFrame(table, columns=COLUMNS).sort_values("flash", ignore_index=True)


def _forests(data, seed):
    """Lists of large trees, each with a label, a guess at a split's cost, and the inputs."""
    (parts, _), y = coded(data), data.training[1]
    low, high = parts[0].min(axis=0), np.quantile(parts[0], 0.995, axis=0)
    reach = np.where(high > low, high - low, np.ptp(parts[0], axis=0) + 1)
    kind = RandomForestClassifier if data.n_classes else RandomForestRegressor
    usual, other = ("gini", "entropy") if data.n_classes else ("squared_error",) * 2
    few, many = ("sqrt", 0.5) if data.n_classes else (0.4, 1.0)
    # Thumb code compares with 0 to 255 in one instruction, so a coarse scale saves flash.
    singles = sorted(set(product([1], [1.0], (usual, other), (255, 4095))))
    for count, share, criterion, span in *singles, (32, few, usual, 4095), (48, many, other, 255):
        step = np.maximum(reach / span, (parts[0] % 1 == 0).all(axis=0))
        rows = [int16((part - low) / step).astype(np.float32) for part in parts]
        forest = kind(count, criterion=criterion, max_features=share, max_leaf_nodes=2048)
        forest.set_params(bootstrap=count > 1, random_state=seed).fit(rows[0], y)
        cost = 1.3 if span > 255 and count == 1 else 1
        yield forest.estimators_, f"{criterion} {share} 0-{span}", cost, rows


def _cut(tree, leaves, data):
    """The tree as `max_leaf_nodes=leaves` would have grown it: its first nodes."""
    state, small = tree.tree_.__getstate__(), copy.copy(tree)
    nodes, values = (state[key][: 2 * leaves - 1].copy() for key in ("nodes", "values"))
    ends = nodes["left_child"] >= len(nodes)
    nodes["left_child"][ends] = nodes["right_child"][ends] = -1
    # emlearn tests x < int(threshold), where scikit-learn tests x <= threshold.
    nodes["threshold"] = np.floor(nodes["threshold"]) + 1
    if not data.n_classes:  # emlearn stores equal leaves once
        step = data.training[1].std() / 32
        values = np.round(values / step) * step
    kind, arguments, _ = tree.tree_.__reduce__()
    small.tree_ = kind(*arguments)
    small.tree_.__setstate__(state | {"node_count": len(nodes), "nodes": nodes, "values": values})
    return small


def _votes(trees, bits, rows):
    """The mean of the leaves as emlearn stores them, for the first 1, 2, 3 ... trees."""
    total, rows = 0, rows + np.float32(0.5)  # which turns <= into <
    for count, tree in enumerate(trees, 1):
        values = tree.tree_.value[:, 0]
        if bits == 32:
            values = values[:, 0]
        elif bits:
            values = np.floor(np.round(values * (2**bits - 2)) / (2**bits - 2) * 255)
        else:
            values = np.eye(values.shape[1])[values.argmax(axis=1)]
        total = total + values.take(tree.tree_.apply(rows), axis=0)
        yield total / count


def _emlearn_source(trees, bits, method):
    with np.errstate():  # the import makes NumPy raise on underflow
        import emlearn
    forest = RandomForestRegressor() if bits == 32 else RandomForestClassifier()
    forest.estimators_ = trees
    faster = {"remove_duplicate_leaves": _shared_leaves, "assert_forest_valid": lambda _: None}
    with mock.patch.multiple(emlearn.trees, **faster):
        converted = emlearn.convert(forest, method=method, dtype="int16_t", leaf_bits=bits)
    call = f"model_predict(x, {converted.n_features})"
    if len(trees) == 1 and method == "inline":  # a lone tree needs no vote, and so no floats
        leaf = f"model_tree_0(x, {converted.n_features})"
        if bits in (0, 32):
            call = leaf
        elif converted.n_classes == 2:
            call = f"model_leaves[2 * {leaf} + 1] > 127"
    run = f"{'float' if bits == 32 else 'int'} run(const int16_t *x) {{ return {call}; }}"
    code = converted.save(name="model", include_proba=False)
    return f"{code}\n{run}", [f"-I{emlearn.includedir}"]


def _shared_leaves(forest):
    """What emlearn's `remove_duplicate_leaves` gives, without its quadratic time."""
    nodes, roots, leaves = forest
    distinct = {}
    places = [distinct.setdefault(leaf.tobytes(), (len(distinct), leaf))[0] for leaf in leaves]
    for node in nodes:
        node[2:] = [child if child >= 0 else -1 - places[-1 - child] for child in node[2:]]
    return nodes, roots, [leaf for _, leaf in distinct.values()]


def linear_8_bit(name, seed):
    """Logistic or ridge regression, on ever fewer columns until it fits the least budget."""
    data = split(name, seed)
    (parts, sizes), table, strengths = coded(data), [], (0.01, 0.1, 1, 10)
    kept = np.argsort(sizes > 0, kind="stable")
    while len(kept) and not (table and table[-1][1] <= BUDGETS[0]):
        inputs, fits = _one_hot(parts, sizes, kept), []
        for strength in strengths:
            model = LogisticRegression(C=1 / strength) if data.n_classes else Ridge(strength)
            _fit(model, inputs[0], data, max_iter=200)
            layers = [(np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_))]
            fits.append((*_measured(layers, inputs, sizes[kept], data), strength, layers[0][0]))
        merit, test, source, strength, weights = max(fits, key=lambda fit: fit[0])
        table.append((f"{len(kept)} columns, L2 {strength}", link(source).flash, merit, test))
        owners = np.repeat(np.arange(len(kept)), sizes[kept].clip(min=1))
        use = np.bincount(owners, (weights**2).sum(axis=1) * inputs[0].var(axis=0))
        kept, strengths = np.delete(kept, use.argsort()[: max(1, len(kept) // 8)]), [strength]
    return pd.DataFrame(table, columns=COLUMNS)


def network_8_bit(name, seed):
    """One hidden layer, trained at falling rates; of its stages, the best on validation counts."""
    data = split(name, seed)
    (parts, sizes), n_rows = coded(data), len(data.training[1])
    kept = np.argsort(sizes > 0, kind="stable")
    inputs, kind = _one_hot(parts, sizes, kept), MLPClassifier if data.n_classes else MLPRegressor

    def trained(units):
        stages, random = [], np.random.RandomState(seed)
        for decay in 0.5, 8:  # each from a new start, as narrow networks often get stuck
            model = kind(hidden_layer_sizes=units, alpha=decay * 200 / n_rows, random_state=random)
            model.set_params(warm_start=True, n_iter_no_change=10**6)
            for rate, batches in STAGES:
                epochs = min(100, -(-batches * 200 // n_rows))
                _fit(model, inputs[0], data, learning_rate_init=rate, max_iter=epochs)
                layers = list(zip(model.coefs_, model.intercepts_, strict=True))
                stages.append(_measured(layers, inputs, sizes[kept], data))
        merit, test, source = max(stages, key=lambda stage: stage[0])
        return f"{units} units", link(source).flash, merit, test

    table = [trained(2)]
    each = inputs[0].shape[1] + 2 + (data.n_classes if data.n_classes > 2 else 1)
    widths = {2 + (budget - table[0][1] - 12) // each for budget in BUDGETS}
    table += [trained(units) for units in sorted(widths) if units > 2]
    return pd.DataFrame(table, columns=COLUMNS)


def _fit(model, X, data, **settings):
    y = data.training[1]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(**settings).fit(X, y if data.n_classes else np.float32(zscore(y)))


def _one_hot(parts, sizes, kept):
    """The `kept` columns of each part, with numbers standardised and categories one-hot."""
    mean, spread = parts[0].mean(axis=0), parts[0].std(axis=0).clip(min=1e-9)

    def block(cells, c):
        return cells == np.arange(sizes[c]) if sizes[c] else (cells - mean[c]) / spread[c]

    return [np.hstack([block(part[:, [c]], c) for c in kept], dtype=np.float32) for part in parts]


def _measured(layers, inputs, sizes, data):
    """The validation and test scores of the layers in whole numbers, and their C code."""
    source, _, outputs = _quantised(layers, inputs, sizes, data.n_classes)
    if data.n_classes == 2:
        outputs = [np.hstack([-output, output]) for output in outputs]
    elif not data.n_classes:
        outputs = [output[:, 0] * data[0][1].std() + data[0][1].mean() for output in outputs]
    return score(outputs[0], data[1][1]), score(outputs[1], data[2][1]), source


def _quantised(layers, inputs, sizes, n_classes):
    """The C code; and for the validation and test rows, their inputs and the scaled outputs."""
    (first, bias), *last = [(w.astype(float), b.astype(float)) for w, b in layers]
    if last:  # a ReLU unit can be rescaled so that both of its layers use their 8 bits well
        ratio = np.sqrt((abs(first).max(axis=0) + 1e-9) / (abs(last[0][0]).max(axis=1) + 1e-9))
        first, bias, second = first / ratio, bias / ratio, last[0][0] * ratio[:, None]
    # Each number column is scaled so that its largest weight is 127. Categories share one step.
    n = np.sum(sizes == 0)
    steps = abs(first).max(axis=1).clip(min=1e-9) / 127
    scale, lift = 2**15 / np.max(abs(inputs[0][:, :n]) * steps[:n], initial=1e-3), 1
    if n < len(steps):
        steps[n:] = steps[n:].max()
        lift = 2 ** max(0, int(np.log2(scale * steps[n])))
        scale = lift / steps[n]
    rows = [np.hstack([int16(x[:, :n] * steps[:n] * scale), x[:, n:]]) for x in inputs[1:]]
    weights, (biases, unit) = int16(first / steps[:, None]), _in_16_bits(bias * scale)
    lifted = weights * np.where(np.arange(len(steps)) < n, 1.0, lift)[:, None]
    sums = [x @ lifted + biases * unit for x in rows]
    words = {"units": len(bias), "unit": unit, "n": n, "columns": len(sizes), "lift": lift}
    words |= {"width": len(steps), "classes": n_classes, "outputs": 0, "shift": 0, "last_unit": 0}
    if last:
        shift = max(0, int(np.log2(np.max(inputs[0] @ first + bias, initial=1) * scale)) - 13)
        step = abs(second).max() / 127
        second, scale = int16(second / step), scale / 2**shift / step
        ends, last_unit = _in_16_bits(last[0][1] * scale)
        sums = [np.floor(s.clip(min=0) / 2**shift) @ second + ends * last_unit for s in sums]
        weights, biases = np.vstack([weights, second.T]), np.append(biases, ends)
        words |= {"outputs": len(ends), "shift": shift, "last_unit": last_unit}
    tables = (",".join(map(str, table.ravel().tolist())) for table in (weights.T, biases))
    return _LAYERS.format(*tables, **words), rows, [total / scale for total in sums]


def _in_16_bits(values):
    unit = 2 ** max(0, int(abs(values).max()).bit_length() - 15)
    return int16(values / unit), unit
