"""Steps through "Fit to another model"."""

from PySide6.QtWidgets import QApplication

from explorer.gui.fit.answers import AnswerButton
from explorer.gui.fit.dialog import FitDialog
from tests.gui.exporting import export

SOURCE, TARGET, ACTION = 0, 2, 4


def shown_dialog(user):
    user.wait(lambda: user.window.findChildren(FitDialog))
    (dialog,) = user.window.findChildren(FitDialog)
    return dialog


def fit_dialog(user, source, target):
    user.open(source)
    user.pick("File", "Fit to Another Model")
    dialog = shown_dialog(user)
    user.choose_file(target)
    user.press(dialog.invitation, "Choose a file…")
    return settled(user, dialog)


def settled(user, dialog):
    user.wait(lambda: not dialog.busy)
    QApplication.processEvents()
    return dialog


def verdict(dialog):
    return dialog.headline.title.text()


def rows(user, dialog, *columns):
    return list(zip(*(user.cells(dialog.matches.tree, column) for column in columns), strict=True))


def select(user, dialog, target):
    """Clicks the first row whose target ends so."""
    targets = user.cells(dialog.matches.tree, TARGET)
    user.click_row(
        dialog.matches.tree, next(n for n, one in enumerate(targets) if one.endswith(target)), TARGET
    )
    settled(user, dialog)


def offered(answers):
    return {one.accessibleName(): one for one in answers.findChildren(AnswerButton) if one.isVisible()}


def answer(user, dialog, words, answers=None):
    """Presses the one answer that has these words."""
    (button,) = [
        one for label, one in offered(answers or dialog.pages.match.answers).items() if words in label
    ]
    button.click()
    settled(user, dialog)


def write(user, dialog):
    dialog.verify.check.setChecked(False)
    export(user, dialog)
