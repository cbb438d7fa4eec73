"""Text fields that refuse what cannot be entered, and that never lose what was typed."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QTabWidget, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.text import as_typed_in_ascii
from explorer.gui.widgets.controls import set_look
from explorer.gui.widgets.lazy_pages import LazyPages
from explorer.gui.widgets.remedies import in_window_words

# The user is not done with the field: they opened a menu, or are looking a number up in another window.
_DETOURS = (
    Qt.FocusReason.ActiveWindowFocusReason,
    Qt.FocusReason.MenuBarFocusReason,
    Qt.FocusReason.PopupFocusReason,
)
# With Ctrl, these are commands of the window. On X11 a line edit would keep them for itself.
_COMMAND_KEYS = (Qt.Key.Key_D, Qt.Key.Key_E, Qt.Key.Key_H, Qt.Key.Key_U)


def leaves(event: QFocusEvent) -> bool:
    return event.reason() not in _DETOURS


class Field(QLineEdit):
    """Its text is entered by Enter, by leaving it, or by a command that needs it. Escape takes it back.

    Full-width characters count as the plain ones wherever the text would be refused as it stands.
    """

    entered = Signal(str)
    refused = Signal(str)

    def __init__(self, check: Callable[[str], object], parent: QWidget | None = None) -> None:
        """`check` raises CheckpointError for what cannot be entered."""
        super().__init__(parent)
        self._check = check
        # What its owner gave it to show, and what its owner was last told of.
        self._shown = self._entered = ""
        self.returnPressed.connect(self.enter)
        self.textChanged.connect(self._mark)

    @property
    def pending(self) -> bool:
        """Whether it holds text that nothing has been told of."""
        return self.text() != self._entered

    @property
    def problem(self) -> str:
        if not self.pending or not self._problem_with(self.text()):
            return ""
        return self._problem_with(as_typed_in_ascii(self.text()))

    def _problem_with(self, typed: str) -> str:
        try:
            self._check(typed)
        except CheckpointError as error:
            # A signal would keep only the plain text.
            return in_window_words(str(error))
        return ""

    def show_text(self, text: str) -> None:
        self._shown = self._entered = text
        if text != self.text():
            self.setText(text)

    def revert(self) -> None:
        self.show_text(self._shown)

    def enter(self) -> bool:
        """False if the text is refused."""
        if problem := self.problem:
            self.refused.emit(problem)
        elif self.pending:
            if self._problem_with(self.text()):
                self.setText(as_typed_in_ascii(self.text()))
            self._entered = self.text()
            self.entered.emit(self._entered)
        return not problem

    def event(self, event: QEvent) -> bool:
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and event.modifiers() == Qt.KeyboardModifier.ControlModifier
            and event.key() in _COMMAND_KEYS
        ):
            return False
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.pending:
            self.setText(self._entered)
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if leaves(event):
            self.enter()

    def _mark(self) -> None:
        set_look(self, "invalid", bool(self.text() and self.problem))


def pending_fields(owner: QWidget) -> list[Field]:
    return [field for field in owner.findChildren(Field) if field.pending]


def is_typing(owner: QWidget) -> bool:
    """Refused text that the user has walked away from does not count."""
    focused = owner.window().focusWidget()
    return any(field is focused or not field.problem for field in pending_fields(owner))


def enter_typed(owner: QWidget) -> bool:
    """Enters what was typed without Enter. False if some of it is refused, and then that comes into view."""
    QGuiApplication.inputMethod().commit()
    for field in pending_fields(owner):
        if not field.enter():
            _bring_into_view(field)
            return False
    return True


def revert_typed(owner: QWidget) -> None:
    for field in pending_fields(owner):
        field.revert()


def revert_entered(owner: QWidget) -> None:
    """After a refusal, the fields show the true values again. What is being typed stays."""
    for field in owner.findChildren(Field):
        if not field.pending:
            field.revert()


def _bring_into_view(field: Field) -> None:
    ancestor = field.parentWidget()
    while ancestor is not None:
        if isinstance(ancestor, QTabWidget | LazyPages):
            for number in range(ancestor.count()):
                page = ancestor.widget(number)
                if page and page.isAncestorOf(field):
                    ancestor.setCurrentIndex(number)
        ancestor = ancestor.parentWidget()
    field.setFocus()
