"""View › Language, and the restart that puts a choice into effect."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from explorer.core import messages
from explorer.core.languages import LANGUAGES
from explorer.core.messages import tr
from explorer.gui import language
from explorer.gui.widgets import controls, dialogs

# The files to open again, or None if a restart would lose edits or a job.
Reopened = Callable[[], list[Path] | None]


def add_language_menu(view: QMenu, window: QWidget, reopened: Reopened) -> None:
    # TRANSLATORS: keep the English word too, for someone who cannot read this language.
    menu = view.addMenu(tr("L&anguage"))
    group = QActionGroup(menu)
    for code, title in {language.SYSTEM: tr("System"), **LANGUAGES}.items():
        choice = group.addAction(controls.action(menu, title, partial(_choose, code, window, reopened)))
        choice.setCheckable(True)
        choice.setChecked(code == language.chosen())


def _choose(code: str, window: QWidget, reopened: Reopened) -> None:
    language.choose(code)
    if language.wanted() == messages.language():
        return
    paths = reopened()
    # Whoever chooses a language may not read the present one.
    with messages.spoken_in(language.wanted()):
        news = tr("The language changes when Checkpoint Explorer next starts.")
        restart = [] if paths is None else [(tr("Restart now"), partial(_restart, window, paths))]
    dialogs.ask(window, news, *restart)


def _restart(window: QWidget, paths: list[Path]) -> None:
    # PySide makes its hundred constants at import, which the first paint need not wait for.
    from PySide6.QtCore import QProcess

    QSettings().sync()
    if window.close():
        QProcess.startDetached(sys.executable, [*_script_arguments(), *map(str, paths)])
        QApplication.quit()


def _script_arguments() -> list[str]:
    """What the interpreter was given before the program's own arguments."""
    return [] if getattr(sys, "frozen", False) else sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
