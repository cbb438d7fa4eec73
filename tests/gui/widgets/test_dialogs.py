"""Dialogs return at once, and call back."""

from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication, QLineEdit

from explorer.gui.widgets import dialogs, file_dialogs


@pytest.mark.parametrize(("pressed", "expected"), [("One", [1]), ("Two", [2]), ("Cancel", [])])
def test_a_question_does_what_its_answer_says(user, pressed, expected):
    done = []
    dialogs.ask(user.window, "Which?", ("One", lambda: done.append(1)), ("Two", lambda: done.append(2)))
    user.press(QApplication.activeModalWidget(), pressed)
    assert done == expected


def choose_output(user):
    """Returns Qt's own dialog, and the list that will hold the chosen path."""
    chosen = []
    file_dialogs.choose_output(user.window, "Save as", Path("suggested.pth").absolute(), chosen.append)
    return QApplication.activeModalWidget(), chosen


def test_the_suggested_output_is_chosen_by_accepting(user):
    dialog, chosen = choose_output(user)
    dialog.accept()
    assert chosen == [Path("suggested.pth").absolute()]


def test_a_name_without_a_suffix_gets_the_suggested_one(user):
    dialog, chosen = choose_output(user)
    dialog.findChild(QLineEdit, "fileNameEdit").setText("mine")
    dialog.accept()
    assert chosen == [Path("mine.pth").absolute()]


def test_a_cancelled_file_dialog_chooses_nothing(user):
    dialog, chosen = choose_output(user)
    dialog.reject()
    assert chosen == []
