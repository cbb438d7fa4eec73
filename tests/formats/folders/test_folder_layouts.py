"""A way of saving a folder, or a refusal of one, is one row in the table."""

from pathlib import Path

import pytest
import torch

import explorer
from explorer.formats.failures import NotACheckpoint
from explorer.formats.folders import folder_layouts
from explorer.formats.folders.folder import FolderLayout, RefusedFolder
from explorer.formats.folders.folder_layouts import is_one_checkpoint
from tests.formats.makers import listed, side_data


def has_marker(folder):
    return bool(folder.ending(".marker"))


@pytest.fixture
def add_row(monkeypatch):
    Path("run").mkdir()
    Path("run/saved.marker").touch()
    torch.save({"w": torch.ones(1)}, "run/weights")
    return lambda row: monkeypatch.setattr(
        folder_layouts, "FOLDER_LAYOUTS", (row, *folder_layouts.FOLDER_LAYOUTS)
    )


@pytest.fixture
def with_folder_layout(add_row):
    add_row(FolderLayout(has_marker, lambda folder, open_path: open_path(folder.path / "weights")))


@pytest.fixture
def with_refusal(add_row):
    add_row(RefusedFolder(has_marker, lambda folder: f"{folder.path.name} is marked."))


def test_a_folder_layout_opens_its_folder(with_folder_layout):
    assert listed("run") == {"w": [1]}


def test_the_files_that_a_folder_layout_leaves_are_accounted_for(with_folder_layout):
    assert side_data("run") == ["saved.marker"]


def test_a_folder_with_a_folder_layout_is_one_checkpoint(with_folder_layout):
    assert is_one_checkpoint(Path("run"))


def test_a_refusal_gives_its_reason(with_refusal):
    with pytest.raises(explorer.Unreadable, match="run is marked"):
        explorer.open("run")


def test_a_checkpoint_that_is_refused_is_still_one(with_refusal):
    assert is_one_checkpoint(Path("run"))


def test_a_folder_that_is_refused_as_something_else_is_not_one_checkpoint(add_row):
    add_row(RefusedFolder(has_marker, str, NotACheckpoint))
    assert not is_one_checkpoint(Path("run"))
