"""A comparison as one HTML page with its charts. It has no scripts, and loads nothing."""
