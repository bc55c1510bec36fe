"""Align runs to the same channels, units and times."""
