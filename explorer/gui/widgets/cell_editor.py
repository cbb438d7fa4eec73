"""Edits a cell of a table, and keeps what was typed if it is refused."""

from PySide6.QtCore import (
    QAbstractItemModel,
    QEvent,
    QObject,
    Qt,
    Signal,
)
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import (
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from explorer.gui.tasks import memory
from explorer.gui.widgets.fields import Field, leaves
from explorer.gui.widgets.table_model import LEFT, RIGHT, Index, Role, RowsModel

_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_TAB_KEYS = (Qt.Key.Key_Tab, Qt.Key.Key_Backtab)


class CellEditor(QStyledItemDelegate):
    """Only passes the text on: the rows change when their owner replaces them."""

    entered = Signal(object, int, str)
    refused = Signal(str)

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        model = index.model()
        if isinstance(model, RowsModel) and model.columns[index.column()].prose:
            option.textElideMode = Qt.TextElideMode.ElideRight

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        model = index.model()
        assert isinstance(model, RowsModel)
        item, number = model.rows[index.row()], index.column()
        column = model.columns[number]
        field = Field(lambda typed: column.check(item, typed) if column.check else None, parent)
        field.setAlignment(RIGHT if column.right else LEFT)
        field.entered.connect(lambda typed: self.entered.emit(item, number, typed))
        field.refused.connect(self.refused)
        return field

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.show_text(index.data(Role.EditRole))

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.enter()

    def destroyEditor(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.revert()
        memory.discard(editor)

    def eventFilter(self, editor: QObject, event: QEvent) -> bool:
        """Keeps the editor open while its text is refused, or the user is in a menu."""
        if not isinstance(editor, Field):
            return super().eventFilter(editor, event)
        if isinstance(event, QFocusEvent) and event.lostFocus() and (editor.problem or not leaves(event)):
            return False
        is_press = event.type() == QEvent.Type.KeyPress
        if is_press and isinstance(event, QKeyEvent) and self._take_key(editor, event.key()):
            return True
        return super().eventFilter(editor, event)

    def _take_key(self, editor: Field, key: int) -> bool:
        """True if Qt is not to see the key."""
        if key == Qt.Key.Key_Escape:
            editor.revert()
        elif key in _TAB_KEYS:
            return not editor.enter()
        elif key in _ENTER_KEYS:
            if editor.enter():
                # Qt would close it in a later turn, by when the new rows may have come.
                self.closeEditor.emit(editor, QStyledItemDelegate.EndEditHint.NoHint)
            return True
        return False
