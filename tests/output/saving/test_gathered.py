"""Edits to a tree that was gathered from several files go where its reader says."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

import explorer
from explorer.core.source import MemorySource
from tests.output.runs import contents


@pytest.fixture
def gathered():
    """Its tree is that of the first of two equal ranks."""
    Path("run/older").mkdir(parents=True)
    for name in ("rank0.pt", "rank1.pt", "older/rank0.pt"):
        torch.save({"epoch": 1}, f"run/{name}")
    Path("run/notes.txt").write_text("kept")
    folder = Path("run").absolute()
    with explorer.open("run/rank0.pt") as first, explorer.open("run/rank1.pt") as second:

        def scatter(root):
            ranks = {rank.path: rank.with_root(root) for rank in (first, second)}
            return {**ranks, folder / "index": MemorySource(b"new")}

        files = first.files + second.files
        yield replace(first, path=folder, files=files, scatter=scatter, other_saves=(folder / "older",))


def test_every_rank_gets_the_edit(gathered):
    explorer.edit(gathered, "out", set={"epoch": 2})
    assert [torch.load(f"out/rank{rank}.pt") for rank in (0, 1)] == [{"epoch": 2}] * 2


def test_the_copy_has_the_new_files_and_not_the_runs_other_checkpoints(gathered):
    explorer.edit(gathered, "out", set={"epoch": 2})
    assert contents("out").keys() == {"rank0.pt", "rank1.pt", "notes.txt", "index"}


def test_a_save_in_place_keeps_the_runs_other_checkpoints(gathered):
    explorer.edit(gathered, "run", set={"epoch": 2}, force=True)
    assert [torch.load(f"run/{name}")["epoch"] for name in ("rank1.pt", "older/rank0.pt")] == [2, 1]


def test_what_the_ranks_cannot_hold_is_refused_with_nothing_written(gathered):
    def refuse(root):
        raise explorer.Refused("It does not fit.")

    with pytest.raises(explorer.Refused, match="does not fit"):
        explorer.edit(replace(gathered, scatter=refuse), "out", set={"epoch": 2})
    assert not Path("out").exists()
