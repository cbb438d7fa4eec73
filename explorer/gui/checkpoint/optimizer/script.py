"""The code that builds the groups, in a room of its own."""

from typing import NamedTuple

from explorer.core.messages import tr
from explorer.edits.edited import Edited
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import ChipRow
from explorer.training.optimizers.base import Optimizer


class _Script(NamedTuple):
    title: str = ""
    advice: str = ""
    code: str = ""


class ScriptCard(Card):
    def __init__(self) -> None:
        self._scripts: dict[str, _Script] = {}
        self.code = labels.TextView(tr("Script"), code=True)
        self.which: ChipRow[str] = ChipRow(tr("Framework"))
        self._copy = controls.button(tr("Copy"), lambda: controls.copy(self.code.toPlainText()))
        self.advice = labels.Label(tone="muted", wrap=True)
        super().__init__(
            tr("Script"), self.advice, (self.code, 1), beside=layouts.row(self.which, self._copy)
        )
        self._writing = Latest(self, lambda error: self.code.setPlainText(str(error)))
        self.which.chosen.connect(self._show_code)

    def show_optimizer(self, edited: Edited, optimizer: Optimizer) -> None:
        """The chosen kind stays if there is still a script of it."""
        self._copy.setEnabled(False)
        self.code.setPlaceholderText("")
        self.code.clear()
        missing = (
            tr("Code for these groups needs every parameter's name.")
            if optimizer.saves_groups
            else tr("A Paddle file holds no groups. Tick a ready choice to get the code that makes them.")
        )

        def write() -> dict[str, _Script]:
            from explorer.edits.scripts.pytorch import script_advice, script_title

            codes = edited.scripts(optimizer)
            return {key: _Script(script_title(key), script_advice(key), code) for key, code in codes.items()}

        def show(scripts: dict[str, _Script]) -> None:
            self._scripts = scripts
            self.which.show_choices({key: script.title for key, script in scripts.items()})
            self.code.setPlaceholderText(missing)
            self._copy.setEnabled(bool(scripts))
            self._show_code()

        self._writing.start(lambda progress: write(), show)

    def _show_code(self) -> None:
        script = self._scripts.get(self.which.current or "", _Script())
        self.advice.setText(script.advice)
        self.code.setPlainText(script.code)
