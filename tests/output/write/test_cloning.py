"""Untouched files share their blocks with the source. For most of these, TMPDIR must be on XFS or btrfs."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

import explorer
from explorer.storage.local import FileSource
from tests.output.runs import trainer_folder

SIZE = 32 << 20


@pytest.fixture
def run():
    folder = trainer_folder("a")
    (folder / "data").write_bytes(os.urandom(SIZE))
    return folder


@pytest.fixture
def can_clone(run):
    with tempfile.TemporaryFile(dir=run) as trial:
        if not FileSource(run / "data").clone_into(trial.fileno()):
            pytest.skip("this file system cannot clone")


def edit():
    return explorer.edit("a", "b", lr_mult={1: 0.5})


def test_an_untouched_file_is_equal_and_is_a_file_of_its_own(run):
    before = (run / "data").read_bytes()
    edit()
    (run / "data").write_bytes(b"")
    assert Path("b/data").read_bytes() == before


def test_a_clone_takes_no_space(can_clone):
    before = shutil.disk_usage(".").free
    edit()
    assert before - shutil.disk_usage(".").free < SIZE / 2


def test_a_clone_is_made_on_a_disk_that_could_not_hold_a_copy(can_clone, monkeypatch):
    nearly_full = shutil.disk_usage(".")._replace(free=SIZE // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: nearly_full)
    assert edit().written


def test_a_file_that_was_replaced_since_it_was_opened_is_not_cloned(can_clone, run):
    opened = FileSource(run / "data")
    (run / "config.json").replace(run / "data")
    with tempfile.TemporaryFile(dir=run) as copy:
        assert not opened.clone_into(copy.fileno())
