"""Keeps an output from replacing a file that any tab reads."""

from pathlib import Path

from PySide6.QtWidgets import QApplication

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.gui.tab import Tab
from explorer.output.planning.inputs import Input, files_of


def open_inputs() -> list[Input]:
    tabs = [tab for window in QApplication.topLevelWidgets() for tab in window.findChildren(Tab)]
    return [one for tab in tabs for one in tab.inputs]


def open_beside(source: Location) -> list[Location]:
    """What the tabs have open, other than `source`."""
    paths = (one.path if isinstance(one, Checkpoint) else one for one in open_inputs())
    return [path for path in dict.fromkeys(paths) if path != source]


def require_not_open(output: Path, inputs: list[Input]) -> None:
    if output.exists() and output in files_of(inputs):
        raise Refused(
            tr("{path} is open in this window, and would be lost. Choose another name.", path=output)
        )
