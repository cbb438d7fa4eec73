"""A checkpoint's health: the check that runs for a tab, and the page of its findings."""
