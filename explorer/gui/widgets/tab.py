from explorer.documents.comparison import ComparisonInput as Side  # MOVED
from explorer.gui.tab import Tab  # MOVED
from explorer.gui.tasks.memory import expect_freed  # MOVED

__all__ = ["Side", "Tab", "expect_freed"]
