"""`validate` and `compare`, their requirements and their results."""
