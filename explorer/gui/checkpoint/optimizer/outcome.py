"""What saving will change, and the code that builds the groups."""

from PySide6.QtWidgets import QComboBox, QTabWidget, QWidget

from explorer.core import text
from explorer.core.compare import Change
from explorer.core.messages import tr
from explorer.edits.edited import Edited
from explorer.edits.scripts import script_title
from explorer.gui.plots.lazy_plots import PlotPlace
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.tables import Column, Table
from explorer.training.optimizers.base import Optimizer
from explorer.training.values.plain import describe_plain


def _short(value: object) -> str:
    return text.number(value, 5) if type(value) is float else describe_plain(value, 1)


_COLUMNS = [
    Column(tr("Field"), lambda change: change.path),
    Column(
        tr("Was"),
        lambda change: _short(change.old),
        9,
        right=True,
        tooltip=lambda change: describe_plain(change.old),
    ),
    Column(
        tr("Becomes"),
        lambda change: _short(change.new),
        9,
        right=True,
        tooltip=lambda change: describe_plain(change.new),
        mark=lambda _: "accent",
    ),
]


class ScriptPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._scripts: dict[str, str] = {}
        self.code = labels.TextView(tr("Script"), code=True)
        self.code.setPlaceholderText(tr("Code for these groups needs every parameter's name."))
        self.which = controls.configured(QComboBox(), accessibleName=tr("Framework"))
        self.which.currentIndexChanged.connect(self._show_code)
        copy = controls.button(tr("Copy"), lambda: controls.copy(self.code.toPlainText()))
        layouts.column((self.code, 1), layouts.row(self.which, None, copy, margin=2), on=self)

    def show_scripts(self, scripts: dict[str, str]) -> None:
        """The chosen kind stays if there is still a script of it."""
        chosen, self._scripts = self.which.currentData(), scripts
        self.which.clear()
        for key in scripts:
            self.which.addItem(script_title(key), key)
        if chosen in scripts:
            self.which.setCurrentIndex(self.which.findData(chosen))

    def _show_code(self) -> None:
        self.code.setPlainText(self._scripts.get(self.which.currentData(), ""))


class OutcomePane(QTabWidget):
    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self._shown: tuple[Edited, Optimizer] | None = None
        self.changes: PlotPlace[Table[Change]] = PlotPlace(lambda: Table(tr("Changes"), _COLUMNS))
        self.script = ScriptPane()
        self.addTab(self.changes, tr("Changes"))
        self.addTab(self.script, tr("Script"))
        self.currentChanged.connect(self._write_script_if_seen)

    def show_edits(self, edited: Edited, optimizer: Optimizer) -> None:
        self._shown = edited, optimizer
        if edited.changes:
            title = tr("Changes ({count:,})", count=len(edited.changes))
            self.changes.plot().show_rows(edited.changes)
        else:
            title = tr("Changes")
            self.changes.say(
                tr(
                    "Double-click a number above to edit it. Every field that saving will change is listed "
                    "here."
                )
            )
        self.setTabText(self.indexOf(self.changes), title)
        self._write_script_if_seen()

    def turn_to_script(self) -> None:
        self.setCurrentWidget(self.script)

    def _write_script_if_seen(self) -> None:
        if self._shown and self.currentWidget() is self.script:
            edited, optimizer = self._shown
            self.script.show_scripts(edited.scripts(optimizer))
