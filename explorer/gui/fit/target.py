"""Asks for the checkpoint of the model to fit to: a file, a folder, or one that is open in a tab."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QMenu, QPushButton

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.gui.saving.open_files import open_beside
from explorer.gui.widgets import controls, file_dialogs, labels, layouts, theme
from explorer.gui.widgets.tokens import FIGURE, MARGIN
from explorer.output.options import OPTIONS

_MAX_OFFERED_TABS = 4
# Not translated: code.
_HOW_TO_SAVE = (
    'torch.save(model.state_dict(), "target.pth")\npaddle.save(model.state_dict(), "target.pdparams")'
)


class TargetButton(QPushButton):
    """Shows the target's name, and offers others."""

    # With a value for the option `like`.
    chosen = Signal(str)

    def __init__(self, source: Location) -> None:
        super().__init__(autoDefault=False)
        self.setAccessibleName(tr("Target model"))
        self.in_other_tabs = open_beside(source)
        self.setMenu(menu := QMenu(self))
        controls.action(menu, tr("Choose a file…"), self.choose_file)
        controls.action(menu, tr("Choose a folder…"), self.choose_folder)
        menu.addSeparator()
        for path in self.in_other_tabs:
            controls.action(menu, controls.literal(text.printable(str(path))), partial(self.choose, path))

    def show_name(self, name: str) -> None:
        shown = self.fontMetrics().elidedText(text.printable(name), Qt.TextElideMode.ElideMiddle, 260)
        self.setText(controls.literal(shown))

    def choose_file(self) -> None:
        file_dialogs.choose_file(self.window(), tr("Choose a checkpoint of the target model"), self.choose)

    def choose_folder(self) -> None:
        file_dialogs.choose_folder(self.window(), tr("Choose the target model's folder"), self.choose)

    def choose(self, path: Location) -> None:
        self.chosen.emit(OPTIONS["like"].normalized(path))


class Invitation(QFrame):
    """Takes the matches' place until there is a target."""

    def __init__(self, source_name: str, target: TargetButton) -> None:
        super().__init__()
        self.setObjectName("dropZone")
        title = labels.Label(tr("Which model must the weights load into?"), bold=True, scale=FIGURE)
        advice = labels.Label(
            tr(
                "Choose a checkpoint of that model as the template, or drop it here. The layers of {file} "
                "are matched to it, whatever they are called. An untrained one will do:",
                file=text.printable(source_name),
            ),
            tone="muted",
            wrap=True,
        )
        code = labels.Label(_HOW_TO_SAVE)
        code.setFont(theme.code_font())
        code.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.choose_button = controls.button(tr("Choose a file…"), target.choose_file, primary=True)
        folder = controls.button(tr("Choose a folder…"), target.choose_folder)
        middle = layouts.column(
            title, advice, code, layouts.row(self.choose_button, folder, None), spacing=MARGIN
        )
        if paths := target.in_other_tabs[:_MAX_OFFERED_TABS]:
            offered = [_tab_button(path, target) for path in paths]
            middle.addLayout(layouts.row(labels.Label(tr("Open in a tab:"), tone="muted"), *offered, None))
        layouts.column(None, layouts.row(None, (middle, 2), None), None, on=self)


def _tab_button(path: Location, target: TargetButton) -> QPushButton:
    name = target.fontMetrics().elidedText(text.printable(path.name), Qt.TextElideMode.ElideMiddle, 160)
    button = controls.button(controls.literal(name), partial(target.choose, path))
    button.setToolTip(labels.tip(str(path)))
    return button
