"""The one way out: saving and exporting both build a plan and hand it to the engine."""
