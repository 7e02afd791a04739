"""What metrics, objectives and columns are called on an axis or in a sentence."""

import pandas as pd

_IN_WORDS = {
    "absolute": "absolute error",
    "auc": "ROC AUC",
    "average_precision": "average precision",
    "balanced_accuracy": "balanced accuracy",
    "brier": "Brier score",
    "cross_entropy": "cross-entropy",
    "f1": "F1 score",
    "f1_macro": "macro F1 score",
    "hinge": "hinge loss",
    "igd_plus": "IGD+",
    "log_cosh": "log-cosh loss",
    "log_loss": "log loss",
    "mae": "absolute error",
    "mcc": "Matthews correlation",
    "member_error": "members' mean error",
    "metric_error": "each data set's metric",
    "nodes": "tree nodes",
    "quantile": "pinball loss",
    "r2": "R²",
    "rmse": "RMSE",
    "roc_auc": "ROC AUC",
    "size": "members",
    "squared": "squared error",
    "test_hypervolume": "test hypervolume",
    "test_utility": "test utility",
    "zero_one": "error rate",
}


def in_words(name: str, table: pd.DataFrame | None = None) -> str:
    """Given a study's results or points, "error" becomes its loss, and "cost" may be tree nodes."""
    if table is not None and name == "error":
        name = loss_of(table) or name
    if table is not None and name == "cost":
        return _cost_in_words(table)
    metric, space, settings = name.partition(" ")  # as in "quantile quantile=0.9"
    is_built_in = not settings or "=" in settings
    return _IN_WORDS.get(metric, metric) + space + settings if is_built_in else name


def loss_of(table: pd.DataFrame) -> str | None:
    """What "error" means on these fronts, if they agree. Their `basis` ends in it."""
    bases = table["basis"].dropna().unique() if "basis" in table else ()
    losses = {basis.rpartition("; ")[2] for basis in bases if "; " in basis}
    return losses.pop() if len(losses) == 1 else None


def cost_is_nodes(table: pd.DataFrame) -> pd.Series:
    """For each model that has both. They differ under given costs, or if rows call few members."""
    sizes = table.reindex(columns=["cost", "nodes"]).astype(float).dropna()
    return (sizes["cost"] - sizes["nodes"]).abs() < 0.5


def _cost_in_words(table: pd.DataFrame) -> str:
    is_nodes = cost_is_nodes(table)
    if not is_nodes.any():
        return "mean cost of a row"
    return "tree nodes" if is_nodes.all() else "tree nodes called for a row"
