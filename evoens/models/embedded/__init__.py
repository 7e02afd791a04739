"""A sum of trees in whole numbers, for a microcontroller."""
