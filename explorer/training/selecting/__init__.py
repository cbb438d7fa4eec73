"""Choosing parameters as people think of them: by name, by kind and by depth."""
