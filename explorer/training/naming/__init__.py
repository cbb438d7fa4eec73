"""Which weight each of an optimizer's parameters is."""
