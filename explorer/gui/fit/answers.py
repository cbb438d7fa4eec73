"""A titled list of answers. One click gives one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

from explorer.convert.fitting.questions import Answer, pairing
from explorer.convert.matching.results import Pin
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.gui.widgets import controls, fields, labels, layouts
from explorer.gui.widgets.tokens import TIGHT

# A longer list gets a filter.
_UNFILTERED = 6
_BUTTON_PADDING = 24
# In widths of a digit.
_COUNT_WIDTH = 22


class AnswerButton(QPushButton):
    """Its text gives way when there is no room."""

    def __init__(self, label: str, pressed: Callable[[], Any]) -> None:
        self._label = labels.one_line(label)
        super().__init__(controls.literal(self._label), autoDefault=False)
        controls.configured(self, answer=True, accessibleName=self._label, toolTip=labels.tip(label))
        self.clicked.connect(lambda: pressed())

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance(self._label) + _BUTTON_PADDING + 1
        return QSize(width, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(_BUTTON_PADDING, super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        room = self.width() - _BUTTON_PADDING
        shown = self.fontMetrics().elidedText(self._label, Qt.TextElideMode.ElideMiddle, room)
        self.setText(controls.literal(shown))


class AnswerList(QWidget):
    # With a tuple of remedies.
    answered = Signal(object)

    def __init__(self, is_question: bool) -> None:
        super().__init__()
        self._answers: Sequence[Answer] = ()
        self._target: str | None = None
        self.title = labels.ElidedLabel(tone="" if is_question else "muted", bold=is_question)
        self.filter = QLineEdit(placeholderText=tr("Find a layer"), clearButtonEnabled=True)
        self.filter.setAccessibleName(tr("Filter the answers"))
        self.filter.setMaximumWidth(self.fontMetrics().horizontalAdvance(self.filter.placeholderText()) * 2)
        self.filter.textEdited.connect(self._fill)
        self._buttons = layouts.column(spacing=TIGHT)
        # Keeps them off the scroll bar.
        self._buttons.setContentsMargins(0, 0, TIGHT, 0)
        self.heading = layouts.row((self.title, 1), self.filter)
        layouts.column(self.heading, (layouts.scrolling(self._buttons), 1), on=self, spacing=TIGHT)

    def offer(self, title: str, answers: Sequence[Answer], target: str | None = None) -> None:
        """If they are sources for a `target`, a name that is not among them can be typed."""
        self._answers, self._target = answers, target
        self.title.setText(title)
        self.filter.clear()
        self.filter.setVisible(len(answers) > _UNFILTERED)
        self._fill()

    def _fill(self) -> None:
        layouts.clear(self._buttons)
        words = self.filter.text().lower().split()
        wanted = [one for one in self._answers if all(word in one.label.lower() for word in words)]
        if self._target and words and not wanted:
            typed = self.filter.text().strip()
            wanted = [pairing(tr("Try “{name}”", name=typed), [Pin(typed, self._target)])]
        for answer in wanted:
            self._buttons.addWidget(answer_widget(answer, self.answered.emit))


def answer_widget(answer: Answer, answered: Callable[[tuple[Remedy, ...]], Any]) -> QWidget:
    """The heads that an order of rows needs are asked for next, as a question of their own."""
    if given := tuple(remedy for remedy in answer.remedies if remedy.value is not None):
        return AnswerButton(answer.label, partial(answered, given))
    heads = HeadCounts()
    heads.entered.connect(lambda typed: answered((Remedy("heads", typed),)))
    return heads


class HeadCounts(QWidget):
    # With a value for the option `heads`.
    entered = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.query = _count_field(tr("Query heads"), "num_attention_heads")
        self.key_value = _count_field(tr("Key-value heads"), tr("optional"))
        self._apply = controls.button(tr("Use these"), self._enter)
        self._apply.setEnabled(False)
        rows = []
        for field in (self.query, self.key_value):
            rows.append(layouts.row(field, labels.Label(field.accessibleName()), None))
            field.textChanged.connect(self._enable)
            field.returnPressed.connect(self._apply.click)
        layouts.column(*rows, layouts.row(self._apply, None), on=self, spacing=TIGHT)

    def _enable(self) -> None:
        is_complete = bool(self.query.text().strip())
        self._apply.setEnabled(is_complete and not (self.query.problem or self.key_value.problem))

    def _enter(self) -> None:
        typed = (field.text().strip() for field in (self.query, self.key_value))
        self.entered.emit(",".join(str(int(count)) for count in typed if count))


def _count_field(name: str, example: str) -> fields.Field:
    field = controls.configured(fields.Field(_require_count), accessibleName=name, placeholderText=example)
    field.setMaxLength(6)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("0") * _COUNT_WIDTH)
    return field


def _require_count(typed: str) -> None:
    if typed.strip() and not (typed.strip().isdecimal() and int(typed)):
        raise Refused(tr("A count of heads is a whole number above 0."))
