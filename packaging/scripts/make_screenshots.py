"""`make screenshots`: trains the samples' network further, and pictures each job for the manual."""

import gc
import tempfile
import time
from pathlib import Path

import torch
from explorer.output.presets import CLEAN_WEIGHTS, SAME_ON_CPU
from make_samples import train_torch
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from explorer.documents.comparison import ComparisonInput
from explorer.gui.app.application import make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.checkpoint.optimizer.groups import LR_MULT
from explorer.gui.export.dialog import ExportDialog
from explorer.gui.fit.dialog import FitDialog
from explorer.gui.widgets import theme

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


def decoder(names, shapes, vocabulary):
    """The weights of a small language model. `names` are those of its embedding, its blocks and its head."""
    embedding, blocks, head = names
    weights = {f"{embedding}.weight": torch.zeros(vocabulary, 256)}
    for number in range(12):
        weights |= {f"{blocks}.{number}.{name}.weight": torch.zeros(shape) for name, shape in shapes.items()}
    return weights | {f"{head}.weight": torch.zeros(vocabulary, 256)}


def picture_fit(window, folder):
    """The target has other names, a fused q, k and v, and a larger vocabulary."""
    separate = {
        "input_layernorm": [256],
        "self_attn.q_proj": [256, 256],
        "self_attn.k_proj": [64, 256],
        "self_attn.v_proj": [64, 256],
        "self_attn.o_proj": [256, 256],
        "post_attention_layernorm": [256],
        "mlp.up_proj": [704, 256],
        "mlp.down_proj": [256, 704],
    }
    fused = {
        "norm1": [256],
        "attn.qkv": [384, 256],
        "attn.proj": [256, 256],
        "norm2": [256],
        "mlp.fc1": [704, 256],
        "mlp.fc2": [256, 704],
    }
    torch.save(decoder(["embed_tokens", "layers", "lm_head"], separate, 8000), folder / "trained.pth")
    torch.save(decoder(["wte", "blocks", "head"], fused, 8192), folder / "my_model.pth")
    tab = opened(window, folder / "trained.pth")
    tab.fit()
    dialog = tab.findChild(FitDialog)
    dialog.out.setText("fitted.pth")
    dialog.sides.target.choose(folder / "my_model.pth")
    shoot(dialog, "fit", lambda: not dialog.busy)
    dialog.reject()
    window.tabs.close_tab(tab)


def picture_jobs(window, run):
    tab = opened(window, run / "epoch_2.pth")
    tab.reveal(WEIGHT)
    pictures = tab.tensors.inspector.pictures
    shoot(window, "tensors", lambda: pictures.histogram.made)

    tab.export(SAME_ON_CPU)
    dialog = tab.findChild(ExportDialog)
    dialog.out.setText("epoch_2.pdparams")
    shoot(dialog, "convert", lambda: dialog.plan)
    dialog.reject()

    tab.export(CLEAN_WEIGHTS)
    dialog = tab.findChild(ExportDialog)
    dialog.choices.change(dtype="float16", rename={"classifier.": "head."})
    dialog.out.setText("weights.safetensors")
    shoot(dialog, "export", lambda: dialog.plan)
    dialog.reject()

    tab.show_group("optimizer", 2)
    table = tab.optimizer.table
    table.entered.emit(table.rows[2], LR_MULT, "5")
    shoot(window, "optimizer", lambda: "→" in tab.optimizer.changes.lines.text())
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
        picture_fit(window, Path(scratch))
        picture_jobs(window, run)
