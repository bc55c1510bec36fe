"""A PyMC model of one side's runs with random effects for each run."""
