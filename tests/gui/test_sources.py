"""Files that are remote, cut short, or changed while they are open."""

import os
import threading
from pathlib import Path
from unittest import mock

import pytest
import torch
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication, QLineEdit

from explorer.documents import loading, states
from explorer.edits.settings import SetValue
from explorer.gui.export.dialog import ExportDialog
from explorer.gui.tasks import watcher
from tests.servers.web import serving
from tests.support import Small, save_run, train


def open_url(user, url):
    def type_it(dialog):
        dialog.findChild(QLineEdit).setText(url)
        user.press(dialog, "Open")

    user.in_next_dialog(type_it)
    user.pick("File", "Open URL")
    return user.window.tab


def exported(user, tab, name):
    dialog = tab.findChild(ExportDialog)
    dialog.out.setText(str(Path(name).absolute()))
    dialog.verify.setChecked(False)
    user.wait(dialog.export_button.isEnabled)
    user.press(dialog, "Copy as command")
    user.press(dialog, "Export")
    assert user.finish_jobs()[0].startswith("Done")
    return torch.load(name)


def test_a_url_opens_and_exports_and_its_credentials_are_kept_nowhere(user):
    torch.save({"w": torch.ones(1000, 1000)}, "in.pth")
    with serving() as server:
        tab = open_url(user, server.url.replace("://", "://me:secret@") + "/in.pth?token=secret")
        user.wait(lambda: tab.ready)
        assert server.sent < 1 << 20
        assert user.window.windowTitle().startswith("in.pth")
        user.pick("File", "Export")
        assert exported(user, tab, "out.pth")["w"].sum() == 1e6
        assert all(authorization for _, authorization in server.requests)
    shown = [QSettings().value("recent"), QApplication.clipboard().text(), user.window.tabs.tabToolTip(0)]
    assert all(f"{server.url}/in.pth" in str(one) and "secret" not in str(one) for one in shown)


def test_a_server_that_stalls_can_be_cancelled_and_tried_again(user):
    torch.save({"w": torch.ones(3)}, "in.pth")
    with serving() as server:
        server.faults = ["stall"]
        tab = open_url(user, f"{server.url}/in.pth")
        user.wait(lambda: server.requests)
        user.press(tab.opening, "Cancel")
        user.press(tab.opening, "Start again")
        user.wait(lambda: tab.ready)
    assert list(tab.document.checkpoint) == ["w"]


def test_a_file_cut_short_shows_what_survived_and_exports_it(user):
    model = torch.nn.Linear(200, 200)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(200)).sum().backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "in.pth")
    os.truncate("in.pth", 250_000)
    tab = user.open("in.pth")
    assert "cut short" in tab.banner.message.text()
    user.press(tab.banner, "Export what is whole…")
    assert torch.equal(exported(user, tab, "out.pth")["weight"], model.weight)
    assert "--salvage" in QApplication.clipboard().text()


@pytest.mark.parametrize(
    ("change", "act"),
    [
        ("replaced", lambda: Path("next.pth").replace("in.pth")),
        ("truncated", lambda: os.truncate("in.pth", 100)),
        ("deleted", lambda: Path("in.pth").unlink()),
    ],
)
def test_a_change_on_disk_is_noticed_and_the_edits_outlive_it(user, monkeypatch, change, act):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 20)
    model = Small()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    train(model, optimizer)
    tab = user.open(save_run("in.pth", model, optimizer))
    save_run("next.pth", Small(classes=7), optimizer)
    user.pick("View", "Optimizer")
    user.edit_cell(tab.optimizer.table, 0, 2, "0.5")
    user.wait(lambda: tab.modified)
    act()
    user.wait(lambda: f"in.pth has been {change}" in tab.banner.message.text())
    user.press(tab.banner, "Reload")
    if change != "replaced":
        user.wait(lambda: "since it was opened" not in tab.banner.message.text())
        Path("next.pth").replace("in.pth")
        user.press(tab.banner, "Reload")
    user.wait(lambda: tab.document.checkpoint["model/head.bias"].shape == (7,))
    assert tab.document.checkpoint["optimizer/param_groups/0/lr"] == 0.5


def test_an_edit_made_while_reloading_is_kept(user):
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pth")
    tab = user.open("in.pth")
    before, release = tab.document.state.loaded, threading.Event()
    with mock.patch.object(states, "load", lambda *how: release.wait() and loading.load(*how)):
        tab.reload()
        tab.apply(SetValue("epoch", 7))
        release.set()
        user.settle()
    assert tab.document.state.loaded is not before
    assert tab.document.checkpoint["epoch"] == 7
