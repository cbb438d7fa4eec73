"""A saved edit is the same file or folder with only the edits changed, and is no easier to read."""

import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import explorer
from explorer.core.account import Unread
from explorer.core.source import MemorySource
from tests.output.runs import contents, trainer_folder


@pytest.fixture(autouse=True)
def run(in_scratch_folder):
    return trainer_folder("a")


def edit(source, out, **options):
    return explorer.edit(source, out, lr_mult={1: 0.5}, **options)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def modes(folder):
    return {path.relative_to(folder): mode(path) for path in (Path(folder), *Path(folder).rglob("*"))}


def test_modes_empty_folders_and_hidden_files_are_kept(run):
    (run / "empty/inner").mkdir(parents=True)
    (run / ".hidden").write_text("#!/bin/sh")
    for name, bits in {".hidden": 0o755, "optimizer.pt": 0o640, "empty": 0o550, "config.json": 0o400}.items():
        (run / name).chmod(bits)
    run.chmod(0o500)
    edit(run, "b")
    assert modes("b") == modes(run)


@pytest.mark.parametrize("exists", [False, True])
def test_nothing_staged_can_be_read_by_others(run, exists):
    seen = set()

    class Watching(explorer.Progress):
        def advance(self, count):
            seen.update(map(mode, Path().rglob("*.ckpt-partial")))

    if exists:
        Path("b").mkdir()
    edit(run, "b", progress=Watching())
    assert seen == {0o700}


@pytest.mark.parametrize(
    ("source", "replaced", "expected"), [(0o600, None, 0o600), (0o600, 0o644, 0o600), (0o644, 0o600, 0o600)]
)
def test_an_edited_file_stays_private(source, replaced, expected):
    torch.save({"epoch": 1}, "in.pth")
    Path("in.pth").chmod(source)
    if replaced:
        Path("out.pth").touch(replaced)
    explorer.edit("in.pth", "out.pth", set={"epoch": 2}, force=True)
    assert mode("out.pth") == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner(run):
    os.chown(run / "optimizer.pt", 1234, 5678)
    edit(run, run, force=True)
    status = (run / "optimizer.pt").stat()
    assert (status.st_uid, status.st_gid) == (1234, 5678)


@pytest.mark.parametrize("out", ["b", "far/away/b", "shortcut/b"])
@pytest.mark.parametrize("times", [1, 2])
def test_links_lead_to_the_same_content(run, out, times):
    Path("far/away").mkdir(parents=True)
    Path("shortcut").symlink_to("far/away")
    Path("words").mkdir()
    Path("words/vocab.txt").write_text("a")
    targets = {"relative": "../words", "absolute": Path("words").absolute(), "broken": "../gone"}
    for name, target in targets.items():
        (run / name).symlink_to(target)
    for _ in range(times):
        edit(run, out, force=True)
    assert [Path(out, name).resolve() for name in targets] == [(run / name).resolve() for name in targets]


@pytest.mark.parametrize("target", ["optimizer.pt", "../a/optimizer.pt", "{folder}/optimizer.pt"])
def test_a_link_into_the_folder_leads_into_the_copy(run, target):
    (run / "last").symlink_to(target.format(folder=run.absolute()))
    edit(run, "b")
    assert Path("b/last").readlink() == Path("optimizer.pt")


@pytest.mark.parametrize("out", ["b", "snapshot"])
def test_an_edit_is_never_written_through_a_link(run, out):
    Path("snapshot").mkdir()
    for path in run.iterdir():
        Path("snapshot", path.name).symlink_to(".." / path)
    before = contents(run)
    for _ in range(2):
        edit("snapshot", out, force=True)
    assert contents(run) == before
    assert torch.load(f"{out}/optimizer.pt")["param_groups"][1]["lr"] == 0.05
    assert Path(out, "model.safetensors").is_symlink()


def test_a_link_never_replaces_the_file_that_it_leads_to(run):
    Path("b").mkdir()
    (run / "config.json").rename("b/config.json")
    (run / "config.json").symlink_to("../b/config.json")
    with pytest.raises(explorer.Refused, match="is a link into b"):
        edit(run, "b", force=True)


def test_a_link_in_the_old_folder_is_not_written_through(run):
    (run / "sub").mkdir()
    Path("b").mkdir()
    Path("b/sub").symlink_to("..")
    with pytest.raises(explorer.Refused, match="nothing is written through"):
        edit(run, "b", force=True)


def test_a_pipe_is_named_as_left_out(run):
    os.mkfifo(run / "pipe")
    assert "pipe" in edit(run, "b").plan.warnings[0]


def test_no_part_of_another_run_stays_in_the_folder(run):
    edit(run, "fresh")
    old = trainer_folder("b", seed=1)
    (old / "global_step9").mkdir()
    for name in ("rng_state_1.pth", "scaler.pt", "adapter_config.json", "global_step9/state.pt", "notes.txt"):
        (old / name).touch()
    edit(run, old, force=True)
    assert contents(old) == contents("fresh") | {"notes.txt": b""}
    assert not (old / "global_step9").exists()


def test_another_runs_part_needs_force_even_if_no_name_is_taken(run):
    Path("b").mkdir()
    Path("b/rng_state.pth").touch()
    with pytest.raises(explorer.Refused, match="rng_state"):
        edit(run, "b")


def test_an_edit_in_place_removes_nothing(run):
    shutil.copy(run / "optimizer.pt", run / "pytorch_model.bin")
    before = contents(run)
    edit(run, run, force=True)
    assert contents(run).keys() == before.keys()


def test_an_edit_that_changes_nothing_does_not_claim_to_have_written(run, ckpt):
    assert not ckpt("edit", run, "-o", run, "--set", "global_step=2", "--force", "--json").json["written"]


class TestAFileWithMoreThanItsTree:
    @pytest.fixture
    def source(self):
        torch.save({"epoch": 1}, "in.pth")
        with explorer.open("in.pth") as opened:
            yield replace(opened, unread=(Unread("its tail", "It is unknown.", content=MemorySource(b"x")),))

    def test_its_copy_names_what_it_lacks(self, source):
        assert "its tail" in explorer.edit(source, "out.pth", set={"epoch": 2}).plan.warnings[0]

    def test_it_is_not_saved_over(self, source):
        with pytest.raises(explorer.Refused, match="would lose its tail"):
            explorer.edit(source, "in.pth", set={"epoch": 2}, force=True)
