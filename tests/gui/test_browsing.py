from tests.gui.actions import drop, select, settled  # MOVED  # noqa: F401
