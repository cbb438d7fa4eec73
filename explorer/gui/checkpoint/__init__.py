"""The tab of one checkpoint, and its pages."""
