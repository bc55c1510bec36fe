"""Metrics that compare the curves of two sides, all with the same signature."""
