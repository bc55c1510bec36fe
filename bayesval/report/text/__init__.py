"""Plain-text summaries, for the terminal and the notebook."""
