from tests.gui.actions import compared  # MOVED  # noqa: F401
