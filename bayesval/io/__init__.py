"""Read files and in-memory objects into runs."""
