"""Bytes to tree and back, one module per format."""
