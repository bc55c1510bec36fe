"""Labelled runs, their units, and their alignment on one time grid. No module here does I/O."""
