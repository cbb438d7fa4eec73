"""Text fields that refuse what cannot be entered."""

from collections.abc import Callable

from PySide6.QtGui import QValidator
from PySide6.QtWidgets import (
    QLineEdit,
)

from explorer.core.errors import CheckpointError
from explorer.gui.widgets import set_look


class _Checker(QValidator):
    def __init__(
        self, field: QLineEdit, check: Callable[[str], object], refused: Callable[[str], None]
    ) -> None:
        super().__init__(field)
        self._check, self._refused = check, refused

    def problem(self, typed: str) -> str:
        try:
            self._check(typed)
        except CheckpointError as error:
            return str(error)
        return ""

    def validate(self, typed: str, position: int) -> object:
        return QValidator.State.Intermediate if self.problem(typed) else QValidator.State.Acceptable

    def fixup(self, typed: str) -> str:
        """Qt calls this when the user tries to leave a field that is not acceptable."""
        if problem := self.problem(typed):
            self._refused(problem)
        return typed


def guard(field: QLineEdit, check: Callable[[str], object], refused: Callable[[str], None]) -> None:
    """Makes `field` show, and refuse to give up, text that `check` rejects."""
    checker = _Checker(field, check, refused)
    field.setValidator(checker)
    field.textChanged.connect(
        lambda typed: set_look(field, "invalid", bool(typed and checker.problem(typed)))
    )
