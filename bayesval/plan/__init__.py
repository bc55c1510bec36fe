"""A validation plan: its schema, its runner and the verdict over its cases."""
