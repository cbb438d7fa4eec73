"""A measured comparison in a few sentences, the same in the window, the terminal and the report."""
