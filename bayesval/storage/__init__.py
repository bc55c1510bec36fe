"""Saved results: netCDF encoding, integrity checks and migrations."""
