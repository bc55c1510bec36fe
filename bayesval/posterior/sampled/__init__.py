"""Sampling of a PyMC model of one side's runs, and conversion of its draws to curve posteriors."""
