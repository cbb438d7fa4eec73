"""The tree of keys: its outline, the view that draws it, and the page around it."""
