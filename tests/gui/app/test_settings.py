"""What the window stores is what its first release stored, in any language."""

import shutil
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QSettings

from explorer.gui import settings
from explorer.gui.app.window import MainWindow
from explorer.gui.tasks import memory
from explorer.gui.widgets import theme
from tests.gui.inputs import EARLIER, SAMPLE


def test_a_dragged_divider_is_where_the_next_tab_has_it(user):
    splitter = user.open(SAMPLE).tensors.splitter
    splitter.moveSplitter(420, 1)
    assert abs(user.open(EARLIER).tensors.splitter.sizes()[0] - splitter.sizes()[0]) <= 2
    assert splitter.sizes()[0] < 500


@pytest.fixture
def first_release(user, tmp_path):
    """The settings file of release 0.1.0 is in use."""
    if sys.platform != "linux":
        pytest.skip("elsewhere settings are not kept in such a file")
    QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path))
    stored = Path(QSettings().fileName())
    stored.parent.mkdir()
    shutil.copy(Path(__file__).with_name("settings-0.1.0.conf"), stored)


@pytest.fixture
def new_window(first_release):
    window = MainWindow()
    window.show()
    yield window
    memory.discard(window)


def test_the_recent_files_of_the_first_release_are_listed(new_window):
    recent = new_window.welcome.recent
    assert [recent.item(row).text() for row in range(recent.count())] == [
        "epoch_2.pth  –  /runs/a",
        "epoch_1.pdparams  –  /runs/模型, second",
        "model.safetensors  –  https://example.org/",
    ]


def test_the_window_takes_its_size_from_the_first_release(new_window):
    assert new_window.size().toTuple() == (760, 640)


def test_the_choices_of_the_first_release_are_read(first_release):
    assert theme.chosen_scheme() == theme.Scheme.DARK
    assert settings.text("folder") == "/runs/a"
    assert settings.text("python") == "/opt/envs/torch/bin/python"


def test_a_divider_is_where_the_first_release_left_it(user, first_release):
    left, right = user.open(SAMPLE).tensors.splitter.sizes()
    assert left / right == pytest.approx(468 / 704, abs=0.01)


def test_the_stored_scheme_is_not_its_title(user, monkeypatch):
    monkeypatch.setitem(theme.SCHEME_TITLES, theme.Scheme.LIGHT, "浅色")
    window = MainWindow()
    user.pick("View", "Colours", "浅色", menu=window.menuBar())
    memory.discard(window)
    assert QSettings().value("scheme") == "Light"
