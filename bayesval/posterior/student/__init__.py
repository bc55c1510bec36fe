"""The default model: a Student's t posterior with the run as the sampling unit."""
