"""Gaussian processes for one segment: kernels, priors, the fast solver and the PyMC model."""
