import gc

import pytest
import torch
from PySide6.QtCore import QSettings

from explorer.gui.app.application import make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.tasks import memory
from explorer.gui.widgets import file_dialogs
from tests.gui.leaks import Leaks
from tests.gui.user import User


@pytest.fixture(scope="session")
def qapp():
    # The first optimizer imports more of torch, which leaves the caller's frame in a cycle.
    torch.optim.SGD([torch.zeros(1)])
    return make_application()


@pytest.fixture(autouse=True)
def leaks(qapp, request, tmp_path):
    """Fails the test if a tab, a checkpoint, a task, a thread or a file outlives the closing of its tabs."""
    # As in the product: Qt objects are never collected on a worker thread.
    gc.disable()
    # With torch, Paddle and earlier tests out of its sight, the window collects as in a process of its own.
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "freeze", lambda: None)
        patch.setattr(gc, "unfreeze", lambda: None)
        patch.setattr(memory, "_LARGE_TREE", 0)
        watched = Leaks(tmp_path, request.node.funcargs)
        yield watched
        watched.require_none()


@pytest.fixture
def no_file_dialog(monkeypatch):
    """Fails the test if an output's name is asked for."""
    asked = []
    monkeypatch.setattr(file_dialogs, "choose_output", lambda parent, title, *_: asked.append(title))
    yield
    assert asked == []


@pytest.fixture
def user(leaks, qtbot, monkeypatch, tmp_path_factory):
    QSettings.setPath(
        QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path_factory.mktemp("settings"))
    )
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    window.activateWindow()
    yield User(window, qtbot, monkeypatch)
    # The window and its finished jobs stay meanwhile, so that what they hold on to is found.
    while window.tab:
        window.tabs.remove_tab(window.tab)
    window.jobs.queue.close()
    try:
        leaks.require_none()
    finally:
        memory.discard(window)
