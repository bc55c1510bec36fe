"""Benchmarks of every feature, compared with an equivalent library where one exists."""
