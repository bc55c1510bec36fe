"""The models of the runs: each turns aligned data into posteriors of the true curves."""
