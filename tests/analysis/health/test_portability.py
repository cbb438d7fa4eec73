"""What makes a sound file awkward, or unsafe, to load elsewhere."""

import argparse
import os
import pickle
from pathlib import Path

import paddle
import pytest
import torch

import explorer
from tests.analysis.health.checking import findings
from tests.support import tagged


@pytest.fixture
def notes():
    with tagged("cuda:1"):
        return findings(
            {"model": {"module.w": torch.ones(100_000)[:5]}, "args": argparse.Namespace()}, "note"
        )


def test_notes_cover_rejected_classes_wrappers_devices_and_waste(notes):
    for words, note in zip(("argparse.Namespace", "module.", "cuda:1", "whole storage"), notes, strict=True):
        assert words in note["message"]


def test_an_export_is_the_fix_for_each_note(notes):
    clean, for_cpu = "ckpt export FILE -o OUT --weights-only", "ckpt export FILE -o OUT"
    assert [note["fix"] for note in notes] == [clean, clean, for_cpu, clean]


def test_a_rejected_class_is_shown_where_it_is(notes):
    assert notes[0]["path"] == "args"


class Trap:
    def __reduce__(self):
        return os.system, ("touch ran",)


@pytest.fixture
def trapped():
    (finding,) = findings({"w": torch.ones(2), "x": [Trap()]}, "warning")
    return finding


def test_what_could_run_commands_is_marked_where_it_is(trapped):
    assert "posix.system, which could run commands" in trapped["message"]
    assert trapped["path"] == "x/0"


def test_what_could_run_commands_is_not_run(trapped):
    assert not Path("ran").exists()


def test_what_could_run_commands_is_marked_even_if_the_pickle_discards_it():
    Path("hidden.pdparams").write_bytes(
        b"\x80\x02cbuiltins\neval\nX\x01\x00\x00\x001\x85R0" + pickle.dumps({"a": 1}, 2)[2:]
    )
    assert "builtins.eval" in explorer.check("hidden.pdparams").findings[0]["message"]


def test_paddles_own_eval_is_not_marked():
    owner = paddle.ones([2])
    paddle.save({"dense": [owner.value().get_tensor()], "epoch": 1}, "in.pdparams")
    assert explorer.check("in.pdparams").findings == []
