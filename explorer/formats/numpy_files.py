"""MOVED."""

from explorer.formats.numpy.csv import write_csv as write_csv  # MOVED
