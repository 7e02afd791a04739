"""Cascades of models, from tables of their out-of-fold predictions."""
