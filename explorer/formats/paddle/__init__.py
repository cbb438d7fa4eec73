"""Paddle's files: its pickles, and its own tensor streams."""
