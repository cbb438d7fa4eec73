"""Runs elementwise numpy arithmetic as one pass of machine code, where numpy takes a pass for each step."""
