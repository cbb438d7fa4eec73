"""Makes one checkpoint of several, by averaging their weights."""
