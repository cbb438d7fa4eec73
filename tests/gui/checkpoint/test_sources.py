"""Files that are remote, cut short, or changed while they are open."""

import os
import threading
from pathlib import Path
from unittest import mock

import pytest
import torch
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import (
    QApplication,
    QLineEdit,
)

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.documents import loading, states
from explorer.edits.settings import SetValue
from explorer.gui.export.dialog import ExportDialog
from explorer.gui.tasks import watcher
from tests.gui.actions import select
from tests.gui.inputs import trainer_folder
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
    dialog.verify.check.setChecked(False)
    user.wait(dialog.export_button.isEnabled)
    user.press(dialog, "Copy as command")
    user.press(dialog, "Export")
    assert user.finish_jobs()[0].startswith("Done")
    return torch.load(name)


@pytest.fixture
def server():
    torch.save({"w": torch.ones(1000, 1000)}, "in.pth")
    with serving() as server:
        yield server


@pytest.fixture
def remote_tab(user, server):
    """Opened with a password and a token, which are both "secret"."""
    tab = open_url(user, server.url.replace("://", "://me:secret@") + "/in.pth?token=secret")
    user.wait(lambda: tab.ready)
    return tab


def test_a_url_opens_from_its_index_alone(user, server, remote_tab):
    assert server.sent < 1 << 20
    assert user.window.windowTitle().startswith("in.pth")


def test_a_url_exports_with_its_credentials(user, server, remote_tab):
    user.pick("File", "Export")
    assert exported(user, remote_tab, "out.pth")["w"].sum() == 1e6
    assert all(authorization for _, authorization in server.requests)


def test_the_credentials_of_a_url_are_kept_nowhere(user, server, remote_tab):
    user.pick("File", "Export")
    exported(user, remote_tab, "out.pth")
    for shown in (
        QSettings().value("recent"),
        QApplication.clipboard().text(),
        user.window.tabs.tabToolTip(0),
    ):
        assert f"{server.url}/in.pth" in str(shown)
        assert "secret" not in str(shown)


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


@pytest.fixture
def cut_model():
    """It is saved as in.pth, which ends inside the optimizer's state."""
    model = torch.nn.Linear(200, 200)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(200)).sum().backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 1}, "in.pth")
    os.truncate("in.pth", 250_000)
    return model


def test_a_file_cut_short_says_so(user, cut_model):
    assert "cut short" in user.open("in.pth").banner.message.text()


def test_what_survived_of_a_file_cut_short_is_exported(user, cut_model):
    tab = user.open("in.pth")
    user.press(tab.banner, "Export what is whole…")
    assert torch.equal(exported(user, tab, "out.pth")["weight"], cut_model.weight)
    assert "--salvage" in QApplication.clipboard().text()


def test_the_refusal_to_save_a_file_cut_short_offers_to_export_what_is_whole(user, cut_model):
    tab = user.open("in.pth")
    user.choose_file("out.pth")
    user.pick("File", "Save As")
    user.press(tab.problem, "Export what is whole…")
    assert "--" not in tab.problem.message.text()
    assert tab.findChild(ExportDialog).choices.options.salvage


def test_a_message_that_names_the_other_half_offers_to_attach_it(user):
    trainer_folder()
    Path("run/optimizer.pt").rename("state.pth")
    tab = user.open("run/model.safetensors")
    tab.show_error(Refused(tr("Name the other half with {with_}.", with_=Remedy("with_"))))
    user.choose_file("state.pth")
    user.press(tab.problem, "Attach the other half…")
    assert list(tab.document.checkpoint.parts) == ["model.safetensors", "state.pth"]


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


def test_an_edit_does_not_hide_that_the_file_has_changed(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 20)
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pth")
    tab = user.open("in.pth")
    Path("in.pth").unlink()
    user.wait(tab.banner.isVisible)
    user.type_into(select(user, tab, "epoch").value.field, "7")
    assert tab.banner.isVisible()


def test_a_failed_reload_keeps_the_attached_file(user):
    trainer_folder()
    Path("run/optimizer.pt").rename("state.pth")
    tab = user.open("run/model.safetensors")
    user.choose_file("state.pth")
    user.pick("File", "Attach")
    Path("state.pth").rename("away")
    user.pick("File", "Reload")
    Path("away").rename("state.pth")
    user.press(tab.banner, "Try again")
    assert list(tab.document.checkpoint.parts) == ["model.safetensors", "state.pth"]


def test_a_verdict_of_health_goes_with_the_edit_that_outdates_it(user):
    model = Small()
    tab = user.open(save_run("in.pth", model, torch.optim.SGD(model.parameters(), 0.1), epoch=1))
    user.pick("View", "Health")
    user.wait(lambda: tab.health.headline.title.text() == "No faults")
    user.type_into(select(user, tab, "epoch").value.field, "7")
    assert tab.health.headline.title.text() == "Checking…"
