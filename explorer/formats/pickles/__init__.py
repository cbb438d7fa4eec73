"""Pickles as data: read without running anything, written without importing anything."""
