"""Intervals, tests and verdicts, for any metric."""
