"""Steps through the export dialog."""

from explorer.gui.export.dialog import ExportDialog


def export_dialog(user, preset=None):
    if preset:
        user.pick("File", "Export")
    (dialog,) = [one for one in user.window.findChildren(ExportDialog) if one.isVisible()]
    if preset:
        user.press(dialog, preset)
    dialog.verify.check.setChecked(False)
    return dialog


def export(user, dialog):
    user.wait(lambda: dialog.export_button.isEnabled())
    user.press(dialog, "Export")
    assert user.finish_jobs()[0].startswith("Done")
