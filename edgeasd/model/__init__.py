"""Recipes, training, calibration and the on-disk format."""
