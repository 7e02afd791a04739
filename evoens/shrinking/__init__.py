"""Making a fitted model smaller: synthetic rows, the target to imitate, validation, searches."""
