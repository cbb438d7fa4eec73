"""`make screenshots`: trains the samples' network further, and pictures each job for the manual."""

import gc
import tempfile
import time
from pathlib import Path

import torch
from make_samples import train_torch
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from explorer.documents.comparison import ComparisonInput
from explorer.gui.app.application import make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from explorer.gui.export.dialog import ExportDialog
from explorer.gui.widgets import theme
from explorer.output.presets import CLEAN_WEIGHTS, TO_PADDLE

IMAGES = Path(__file__).parents[2] / "docs" / "images"
WEIGHT = "model/module.backbone.stage.conv.weight"


def settle(condition=lambda: True):
    started = time.monotonic()
    while not condition() or time.monotonic() < started + 1:
        assert time.monotonic() < started + 60
        QApplication.processEvents()
        time.sleep(0.005)


def shoot(widget, name, condition=lambda: True):
    settle(condition)
    settle()
    widget.grab().save(str(IMAGES / f"{name}.png"))


def make_run(folder):
    """Its last epoch has gone wrong."""
    folder.mkdir()
    train_torch(folder, 9)
    last = torch.load(folder / "epoch_9.pth")
    last["model"]["module.neck.fc.weight"][3, 40:44] = torch.nan
    last["optimizer"]["state"][8]["momentum_buffer"][3, 40:] = torch.inf
    torch.save(last, folder / "epoch_9.pth")


def opened(window, path):
    tab = window.tabs.open_checkpoint(path)
    settle(lambda: tab.ready)
    return tab


def picture_jobs(window, run):
    tab = opened(window, run / "epoch_2.pth")
    tab.reveal(WEIGHT)
    pictures = tab.tensors.inspector.pictures
    shoot(window, "tensors", lambda: pictures.histogram.made)

    tab.export(TO_PADDLE)
    dialog = tab.findChild(ExportDialog)
    dialog.out.setText("epoch_2.pdparams")
    settle(lambda: dialog.plan)
    dialog.notes.setPlainText(dialog.notes.toPlainText().replace(str(run), run.name))
    shoot(dialog, "convert")
    dialog.presets[CLEAN_WEIGHTS].click()
    dialog.out.setText("weights.pth")
    dialog.fold.click()
    shoot(dialog, "export", lambda: dialog.plan)
    dialog.reject()

    tab.show_group("optimizer", 2)
    table = tab.optimizer.table
    table.entered.emit(table.rows[2], LR_MULT, "5")
    shoot(window, "optimizer", lambda: tab.optimizer.charts.schedule.made)
    tab.undo()

    history = window.tabs.open_run(run)
    shoot(window, "history", lambda: history.ready and not history.busy)
    window.tabs.close_tab(history)

    broken = opened(window, run / "epoch_9.pth")
    broken.pages.setCurrentIndex(2)
    shoot(window, "health", lambda: broken.health.table.rows)
    window.tabs.close_tab(broken)

    theme.choose("Dark")
    comparison = window.tabs.compare(
        ComparisonInput(run / "epoch_2.pth"), ComparisonInput(run / "epoch_8.pth")
    )
    shoot(window, "compare", lambda: comparison.measured and not comparison.pictures.busy)


if __name__ == "__main__":
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        make_run(run := Path(scratch, "run"))
        gc.disable()
        QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, scratch)
        make_application()
        theme.choose("Light")
        window = MainWindow()
        window.resize(1280, 720)
        window.show()
        picture_jobs(window, run)
