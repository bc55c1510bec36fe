"""One Gaussian process for each segment of each side."""
