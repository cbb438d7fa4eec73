"""Steps through the export dialog."""

from PySide6.QtWidgets import QLineEdit

from explorer.gui.export.choices_dialog import ChoicesDialog
from explorer.gui.export.editors import title_of


def export_dialog(user, *chips):
    """Opens it, unless it is open, and presses the chips whose titles start so."""
    if not _shown(user):
        user.pick("File", "Export")
    dialog = shown_dialog(user)
    user.wait(dialog.out.text)
    choose(user, dialog, *chips)
    return dialog


def shown_dialog(user):
    user.wait(lambda: _shown(user))
    (dialog,) = _shown(user)
    dialog.verify.check.setChecked(False)
    return dialog


def _shown(user):
    return [one for one in user.window.findChildren(ChoicesDialog) if one.isVisible()]


def choose(user, dialog, *chips):
    main = dialog.main
    offered = [
        chip.text() for row in (main.weights.sets, main.precision, main.format) for chip in row.chips.values()
    ]
    for title in chips:
        user.press(main, next((one for one in offered if one.startswith(title)), title))


def fields_of(dialog, option):
    return dialog.details.editors[option].findChildren(QLineEdit)


def fill(user, dialog, option, *rows):
    """Asks for the option among the details, and types each row. A row of two fields is a tuple."""
    user.pick(title_of(option), menu=dialog.details.add_button.menu())
    for number, row in enumerate(rows):
        if number:
            user.press(dialog.details.editors[option], "Add a row")
        sides = row if isinstance(row, tuple) else (row,)
        for field, typed in zip(fields_of(dialog, option)[-len(sides) :], sides, strict=True):
            field.selectAll()
            field.insert(typed)


def export(user, dialog):
    user.wait(lambda: dialog.export_button.isEnabled())
    user.press(dialog, dialog.export_button.text())
    assert user.finish_jobs()[0].startswith("Done")
