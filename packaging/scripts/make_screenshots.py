"""`make screenshots`: trains a small language model, and pictures each job for the manual and the READMEs.

A process speaks one language, so this script runs itself for each, with the folder of the models.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from explorer.core import messages
from explorer.core.languages import ENGLISH, LANGUAGES
from explorer.documents.comparison import ComparisonInput
from explorer.gui.app.application import make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.checkpoint.pages import Page
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import theme

IMAGES = Path(__file__).parents[2] / "docs" / "images"
# So many turns of the event loop without work mean that no timer is about to start more.
QUIET_TURNS = 60


def settle(window):
    quiet = 0
    while quiet < QUIET_TURNS:
        QApplication.processEvents()
        time.sleep(0.01)
        quiet = 0 if any(work.progress for work in window.findChildren(Latest)) else quiet + 1


def shoot(window, name):
    """Of the dialog, if one is open. That is then closed."""
    settle(window)
    dialog = QApplication.activeModalWidget()
    suffix = "" if messages.language() == ENGLISH else f".{messages.language()}"
    (dialog or window).grab().save(str(IMAGES / f"{name}{suffix}.png"))
    if dialog:
        dialog.done(0)


def opened(window, path):
    """As the only tab."""
    while window.tab:
        window.tabs.remove_tab(window.tab)
    window.tabs.open(path)
    settle(window)
    return window.tab


def shown_dialog(window, out):
    """A bare name keeps this machine's folders out of the picture."""
    settle(window)
    dialog = QApplication.activeModalWidget()
    dialog.out.setText(out)
    return dialog


def picture_overview_and_history(window, models):
    opened(window, models / "pretrain" / "epoch_5.pth")
    shoot(window, "tensors")
    opened(window, models / "pretrain")
    shoot(window, "history")


def picture_pages(window, run):
    tab = opened(window, run / "epoch_5.pth")
    tab.turn_to(Page.OPTIMIZER)
    settle(window)
    tab.optimizer.choices.no_decay.tick.click()
    shoot(window, "optimizer")

    opened(window, run / "epoch_9.pth").turn_to(Page.HEALTH)
    shoot(window, "health")


def picture_exports(window, run):
    tab = opened(window, run / "epoch_5.pth")
    tab.export()
    shown_dialog(window, "weights.safetensors").choices.change(pick="model_ema", dtype="float16")
    shoot(window, "export")

    tab.export()
    shown_dialog(window, "converted.pdparams").choices.change(pick="model")
    shoot(window, "convert")

    window.tabs.average([run / f"epoch_{epoch}.pth" for epoch in (3, 4, 5)])
    shown_dialog(window, "averaged.safetensors").choices.change(pick="model")
    shoot(window, "average")


def picture_lora_and_fit(window, models):
    tab = opened(window, models / "base")
    tab.apply_lora()
    shown_dialog(window, "merged/").adapters.add([models / "chat_lora"])
    shoot(window, "lora")

    tab.fit()
    shown_dialog(window, "fitted.pth").sides.target.choose(models / "my_model.pth")
    shoot(window, "fit")


def picture_comparison(window, run):
    theme.choose(theme.Scheme.DARK)
    opened(window, run / "epoch_5.pth")
    window.tabs.compare(ComparisonInput(run / "epoch_4.pth"), ComparisonInput(run / "epoch_5.pth"))
    shoot(window, "compare")


def picture_all(models):
    # As in the product: Qt objects are never collected on a worker thread.
    gc.disable()
    QSettings.setPath(
        QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(models / messages.language())
    )
    make_application()
    theme.choose(theme.Scheme.LIGHT)
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    picture_overview_and_history(window, models)
    # Only the README is translated.
    if messages.language() == ENGLISH:
        picture_pages(window, models / "pretrain")
        picture_exports(window, models / "pretrain")
        picture_lora_and_fit(window, models)
        picture_comparison(window, models / "pretrain")


def main():
    from screenshot_models import make_models

    with tempfile.TemporaryDirectory() as models:
        make_models(Path(models), IMAGES.parent)
        for language in LANGUAGES:
            subprocess.run(
                [sys.executable, __file__, models], env=os.environ | {"LANGUAGE": language}, check=True
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        picture_all(Path(sys.argv[1]))
    else:
        main()
