"""What is closed is freed. The `leaks` fixture checks that after every test; these go further."""

import gc
import re
import shutil
import sys
import threading
import time
from collections import OrderedDict
from pathlib import Path

import pytest
import torch

from explorer.documents.comparison import ComparisonInput
from explorer.edits.settings import SetValue
from explorer.gui.tasks import memory
from tests.gui.actions import compared, select
from tests.gui.exporting import export, export_dialog, fill
from tests.gui.inputs import copy_samples
from tests.gui.leaks import descriptors, needs_proc, tidy
from tests.screen import needs_screen, virtual_screen, wait_until
from tests.support import Small


@pytest.fixture(autouse=True)
def samples():
    copy_samples()


def open_here():
    tidy()
    return sorted(path.name for path in descriptors(Path.cwd()))


def replace_on_disk(name):
    shutil.copy(name, "next")
    Path("next").replace(name)


def look_at_everything(user, tab):
    key = next(path for path, tensor in tab.document.checkpoint.tensors if len(tensor.shape) == 2)
    pictures = select(user, tab, key).pictures
    for number in (1, 2):
        pictures.tabs.setCurrentIndex(number)
        user.wait(lambda: pictures.tabs.currentWidget().made and not pictures.busy)
    for command in ("Statistics Columns", "Optimizer", "Health"):
        user.pick("View", command)
    user.wait(lambda: not tab.health_monitor.running)


@needs_proc
@pytest.mark.parametrize("names", [["epoch_2.pth"], ["epoch_2.pdopt", "epoch_2.pdparams"]])
def test_a_reload_lets_go_of_the_replaced_files(user, names):
    look_at_everything(user, user.open(names[-1]))
    for name in names:
        replace_on_disk(name)
    user.pick("File", "Reload")
    assert open_here() == names


@needs_proc
def test_a_pair_of_files_closes_while_a_large_one_is_open_elsewhere(user, monkeypatch):
    look_at_everything(user, user.open("epoch_2.pdparams"))
    user.pick("File", "Close Tab")
    found = open_here()
    gc.collect()
    assert found == []


@needs_proc
@pytest.mark.parametrize(
    ("name", "key"),
    [("epoch_2.pth", "epoch"), ("epoch_2.pdparams", "/epoch_2.pdopt/LR_Scheduler/last_epoch")],
)
def test_edited_files_close_with_no_search_for_cycles(user, monkeypatch, name, key):
    """Such a search stalls the window while a large file is open."""
    with monkeypatch.context() as patch:
        patch.setattr(gc, "collect", lambda: None)
        tab = user.open(name)
        tab.apply(SetValue(key, 7))
        user.settle()
        look_at_everything(user, tab)
        export(user, export_dialog(user, "Everything"))
        user.window.tabs.compare(ComparisonInput(Path("epoch_1.pth")), tab.comparison_input)
        compared(user)
        while user.window.tab:
            user.window.tabs.remove_tab(user.window.tab)
        found = open_here()
    del tab
    gc.collect()
    assert found == []


@needs_proc
def test_comparing_again_lets_go_of_the_replaced_file(user):
    user.window.tabs.compare(ComparisonInput(Path("epoch_1.pth")), ComparisonInput(Path("epoch_2.pth")))
    tab = compared(user)
    user.wait(lambda: tab.pictures.heatmap.made and not tab.pictures.busy)
    shutil.copy("epoch_1.pth", "next")
    Path("next").replace("epoch_2.pth")
    user.pick("File", "Reload")
    compared(user)
    assert open_here() == ["epoch_1.pth", "epoch_2.pth"]


@needs_proc
def test_a_finished_export_holds_no_template(user):
    for name in ("in.pth", "template.pth"):
        torch.save(Small().state_dict(), name)
    user.open("in.pth")
    dialog = export_dialog(user, "safetensors")
    fill(user, dialog, "like", "template.pth")
    export(user, dialog)
    assert open_here() == ["in.pth"]


@needs_proc
def test_an_export_keeps_its_file_until_it_ends(user):
    go = threading.Event()
    user.window.jobs.queue.submit("earlier", lambda progress: go.wait(20))
    user.open("epoch_2.pth")
    dialog = export_dialog(user, "Everything")
    user.wait(lambda: dialog.plan)
    user.press(dialog, "Export")
    user.wait(user.window.jobs.rows)
    user.pick("File", "Close Tab")
    tidy(seconds=0.1)
    go.set()
    assert user.finish_jobs()[0].startswith("Done")
    assert open_here() == []


def test_closing_a_tab_ends_its_scan(user, monkeypatch):
    def until_cancelled(checkpoint, progress, *_):
        started.set()
        while True:
            progress.check()
            time.sleep(0.01)

    started = threading.Event()
    monkeypatch.setattr("explorer.analysis.health.check.check", until_cancelled)
    user.open("epoch_2.pth")
    user.pick("View", "Health")
    user.wait(started.is_set)
    user.pick("File", "Close Tab")
    user.wait(memory.is_tidy)


def resident_mib(pid):
    """Once it has stopped moving."""
    readings = []
    while len(readings) < 8 or max(readings[-8:]) - min(readings[-8:]) > 0.5:
        status = Path(f"/proc/{pid}/status").read_text()
        readings.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024)
        time.sleep(0.25)
    return readings[-1]


@pytest.mark.large
@needs_screen
def test_twenty_opens_of_100_000_tensors_end_within_50_mib_of_the_first():
    names = (
        f"experts.{at // 200}.layers.{at // 2 % 100}.{('weight', 'bias')[at % 2]}" for at in range(100_000)
    )
    torch.save(OrderedDict((name, torch.randn(16)) for name in names), "many.pth")
    window, opened, closed = (sys.executable, "-m", "explorer", "many.pth"), [], []
    with virtual_screen() as screen, screen.running(*window) as program:
        for number in range(20):
            if number:
                with screen.running(*window) as handing_over:
                    handing_over.wait(30)
            wait_until(lambda: screen.windows("^many.pth"))
            opened.append(round(resident_mib(program.pid)))
            screen.press("^many.pth", "ctrl+w")
            wait_until(lambda: screen.windows("^Checkpoint Explorer$"))
            wait_until(lambda: not descriptors(Path.cwd(), pid=program.pid))
            closed.append(round(resident_mib(program.pid)))
    print(f"MiB while open: {opened}\nMiB after closing: {closed}")
    assert opened[-1] - opened[0] <= 50
    assert closed[-1] - closed[0] <= 50
