"""Data sets, metrics, evaluation and the demo's simulated machine."""
