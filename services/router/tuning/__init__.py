"""Tools for improving routing: lint, evaluation and fitting of the thresholds."""
