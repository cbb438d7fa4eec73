"""Everything drawn with pyqtgraph. It takes half a second to import, so only `lazy_plots` loads it."""
