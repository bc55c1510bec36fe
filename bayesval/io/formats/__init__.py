"""One reader for each file format. A reader converts a `Source` to a list of tables."""
