"""Models of the runs, which give posterior draws of each side's true curves."""
