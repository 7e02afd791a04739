"""The methods by which a compressed estimator explains itself."""


class Explaining:
    """For an estimator whose `_small` is a `SmallModel`, and whose `_checked` admits rows."""
