"""An edited file shares its unchanged tensors with its source. Off XFS and btrfs, clones are imitated."""

import os
import random
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from explorer.core.cloning import BLOCK_BYTES, SMALLEST_CLONE
from explorer.core.progress import Progress
from explorer.edits.apply import apply_edits
from explorer.edits.renaming import Rename
from explorer.formats.pickles.writer import _idle_code
from explorer.output.saving.edits import plan_save
from explorer.output.write.engine import execute
from explorer.storage.local import FileSource

COUNT = 3


@pytest.fixture
def clones(monkeypatch):
    """The length of each range that is cloned into an output."""
    lengths, really = [], FileSource.clone_into

    def clone_into(source, descriptor, span=None, at=0):
        span = span or range(source.size)
        assert (span.start % BLOCK_BYTES, at % BLOCK_BYTES) == (0, 0)
        assert span.stop % BLOCK_BYTES == 0 or span.stop == source.size
        if not really(source, descriptor, span, at):
            os.pwrite(descriptor, source.read(span.start, len(span)), at)
        if at:
            lengths.append(len(span))
        return True

    monkeypatch.setattr(FileSource, "clone_into", clone_into)
    return lengths


def tensors(seed=0):
    chance = random.Random(seed)
    sizes = (SMALLEST_CLONE // 4 + chance.randrange(5000) for _ in range(COUNT))
    return {"w" * chance.randrange(1, 99) + str(size): torch.randn(size) for size in sizes}


def save_training(name="a.pt", seed=0, **options):
    weights = tensors(seed)
    optimizer = torch.optim.SGD(weights.values(), 0.1)
    torch.save({"model": weights, "optimizer": optimizer.state_dict()}, name, **options)
    return weights


def edit(name="a.pt"):
    return explorer.edit(name, "b.pt", lr_mult={0: 0.5})


@pytest.mark.parametrize("seed", range(4))
def test_an_edited_torch_file_is_cloned_and_can_be_mapped(seed, clones):
    name = "a" * (1 + 30 * seed) + ".pt"
    weights = save_training(name, seed)
    edit(name)
    loaded = torch.load("b.pt", mmap=True)
    assert len(clones) == COUNT
    assert loaded["optimizer"]["param_groups"][0]["lr"] == 0.05
    torch.testing.assert_close(loaded["model"], weights, rtol=0, atol=0)
    assert {tensor.data_ptr() % 64 for tensor in loaded["model"].values()} == {0}
    with zipfile.ZipFile("b.pt") as archive:
        assert archive.testzip() is None


@pytest.mark.parametrize("protocol", [2, 4])
def test_an_edited_paddle_file_is_cloned_and_loads(protocol, clones):
    arrays = {key: tensor.numpy() for key, tensor in tensors(protocol).items()}
    paddle.save({**arrays, "epoch": 1}, "a.pdparams", protocol=protocol)
    explorer.edit("a.pdparams", "b.pdparams", set={"epoch": 1000})
    loaded = paddle.load("b.pdparams", return_numpy=True)
    assert len(clones) == COUNT
    np.testing.assert_equal({key: loaded[key] for key in arrays}, arrays)
    assert explorer.check("b.pdparams").findings == explorer.check("a.pdparams").findings


def test_a_pickles_padding_has_the_length_that_is_asked_for():
    assert all(len(_idle_code(length)) % BLOCK_BYTES == length for length in range(BLOCK_BYTES))


def test_an_edited_safetensors_file_is_cloned_and_loads(clones):
    save_file(weights := tensors(), "a.safetensors")
    edited = apply_edits(explorer.open("a.safetensors"), [Rename((("", "model."),))])
    execute(plan_save(edited, Path("b.safetensors")), Progress())
    assert len(clones) == COUNT
    renamed = {f"model.{key}": tensor for key, tensor in weights.items()}
    torch.testing.assert_close(load_file("b.safetensors"), renamed, rtol=0, atol=0)


def test_a_legacy_file_is_copied(clones):
    weights = save_training(_use_new_zipfile_serialization=False)
    edit()
    assert clones == []
    torch.testing.assert_close(torch.load("b.pt", mmap=True)["model"], weights, rtol=0, atol=0)


def test_nothing_is_padded_where_nothing_can_be_cloned(monkeypatch):
    monkeypatch.setattr(FileSource, "clone_into", lambda *arguments: False)
    save_training()
    edit()
    assert Path("b.pt").stat().st_size < Path("a.pt").stat().st_size + 500


def test_a_range_that_is_refused_after_the_trial_is_copied(monkeypatch):
    monkeypatch.setattr(FileSource, "clone_into", lambda source, descriptor, span, at=0: not at)
    weights = save_training()
    edit()
    torch.testing.assert_close(torch.load("b.pt")["model"], weights, rtol=0, atol=0)


@pytest.fixture
def damaged():
    save_training()
    with Path("a.pt").open("r+b") as file:
        file.seek(100_000)
        file.write(os.urandom(16))


def test_damage_that_is_cloned_unread_still_shows_in_the_output(damaged, clones):
    assert any("not read" in check for check in edit().checks)
    with zipfile.ZipFile("b.pt") as archive:
        assert archive.testzip() == "archive/data/0"


def test_a_source_that_changes_during_a_clone_leaves_no_output(monkeypatch):
    def overwrite(source, descriptor, span, at=0):
        if at:
            save_training(seed=1)
        return True

    monkeypatch.setattr(FileSource, "clone_into", overwrite)
    save_training()
    with pytest.raises(explorer.SourceChanged):
        edit()
    assert not Path("b.pt").exists()
