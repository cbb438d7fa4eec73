"""Every screen can be used without a mouse, and by a screen reader."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QTabBar,
    QTextEdit,
    QWidget,
)

from explorer.documents.comparison import ComparisonInput
from explorer.gui.checkpoint.pages import Page
from explorer.gui.tasks.background import Latest
from tests.gui.actions import select
from tests.gui.inputs import EARLIER, SAMPLE

KINDS = (
    QAbstractButton,
    QLineEdit,
    QComboBox,
    QAbstractItemView,
    QPlainTextEdit,
    QTextEdit,
    QAbstractSpinBox,
)
DIALOGS = [
    ("File", "Open URL"),
    ("File", "Export"),
    ("File", "Fit to"),
    ("File", "Apply a LoRA"),
    ("Tools", "Compare"),
    ("Tools", "Average"),
]


def screens(user):
    """Brings each into view, and yields its name and its window."""
    window = user.window
    yield "welcome", window
    tab = user.open(SAMPLE)
    for page in reversed(Page):
        tab.turn_to(page)
        user.wait(lambda: page != Page.HEALTH or not tab.health_monitor.running)  # noqa: B023
        yield page.name, window
    select(user, tab, "model/module.classifier.weight")
    yield "tensor", window
    for titles in DIALOGS:
        user.pick(*titles)
        user.wait(QApplication.activeModalWidget)
        yield titles[1], QApplication.activeModalWidget()
        QApplication.activeModalWidget().close()
    window.tabs.compare(ComparisonInput(EARLIER), ComparisonInput(SAMPLE))
    yield "comparison", window
    window.tabs.open_run(SAMPLE.parent)
    yield "history", window


def is_control(widget):
    """One of Qt's, or a widget of ours that takes clicks. The parts of a control do not count."""
    takes_clicks = any(
        "mousePressEvent" in vars(kind)
        for kind in type(widget).__mro__
        if kind.__module__.startswith("explorer")
    )
    is_part = isinstance(widget, QHeaderView) or isinstance(widget.parent(), (*KINDS, QTabBar))
    return (isinstance(widget, KINDS) or takes_clicks) and not is_part


def faults_in(window):
    labelled = {label.buddy() for label in window.findChildren(QLabel)}
    for widget in window.findChildren(QWidget):
        if widget.window() is window and widget.isVisible() and widget.isEnabled() and is_control(widget):
            is_button = isinstance(widget, QAbstractButton)
            name = widget.accessibleName() or (widget.text() if is_button else "")
            if not name and widget not in labelled:
                yield f"a {type(widget).__name__} in {type(widget.parent()).__name__} has no name"
            # The arrow keys move within a group of buttons.
            is_grouped = is_button and (widget.group() or widget.autoExclusive())
            if not widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not is_grouped:
                yield f"Tab does not reach {name or widget}"
            if isinstance(widget, QAbstractItemView) and widget.tabKeyNavigation():
                yield f"Tab does not leave {name}"


def test_every_control_has_a_name_and_is_reached_by_the_tab_key(user):
    faults = {}
    for name, window in screens(user):
        QApplication.processEvents()
        user.wait(lambda: not any(work.progress for work in user.window.findChildren(Latest)))
        faults[name] = list(faults_in(window))
    assert {name: found for name, found in faults.items() if found} == {}


def test_ctrl_tab_goes_round_the_documents(user):
    first, second = user.open(EARLIER), user.open(SAMPLE)
    for expected in (first, second):
        user.qtbot.keyClick(user.window, Qt.Key.Key_Tab, Qt.KeyboardModifier.ControlModifier)
        assert user.window.tab is expected
