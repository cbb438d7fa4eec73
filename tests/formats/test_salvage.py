"""Files that end early, or change while they are open."""

import gzip
import os
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.messages import remedies_in
from explorer.core.remedies import Remedy
from tests.formats.makers import (
    repack,
    torch_bytes,
)
from tests.support import (
    Small,
    assert_same,
    files_here,
    raw_bytes,
    save_run,
    train,
)


def weights():
    return {f"w{number}": torch.randn(number * 37 % 200) for number in range(12)}


def repacked(compression):
    def save(saved, path):
        torch.save(saved, "plain.pt")
        with zipfile.ZipFile("plain.pt") as old, zipfile.ZipFile(path, "w", compression) as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))

    return save


SAVERS = {
    "zip": torch.save,
    "legacy": lambda saved, path: torch.save(saved, path, _use_new_zipfile_serialization=False),
    "safetensors": save_file,
    "stored": repacked(zipfile.ZIP_STORED),
    "deflated": repacked(zipfile.ZIP_DEFLATED),
    "ours": lambda saved, path: (torch.save(saved, "plain.pt"), explorer.export("plain.pt", path)),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_every_cut_keeps_exactly_the_whole_tensors(kind):
    saved = weights()
    SAVERS[kind](saved, "whole.pt")
    content, counts = Path("whole.pt").read_bytes(), set()
    for length in random.Random(0).sample(range(16, len(content)), 120):
        Path("cut.pt").write_bytes(content[:length])
        with pytest.raises(explorer.CutShort, match="cut short") as raised:
            explorer.open("cut.pt")
        left = raised.value.survivors
        kept = {key: tensor.numpy().tobytes() for key, tensor in left.tensors} if left else {}
        assert kept == {key: raw_bytes(saved[key]) for key in kept}
        assert not left or sorted([*kept, *left.lost]) == sorted(saved)
        if kind != "deflated":
            present = {
                key for key, value in saved.items() if value.numel() and raw_bytes(value) in content[:length]
            }
            assert kept.keys() - {"w0"} == present
        counts.add(len(kept))
    assert len(counts) > 8


def cut_inside(path, tensor):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[: content.index(raw_bytes(tensor)) + 4])


@pytest.fixture
def cut_run():
    """The model and the optimizer of run.pth, which ends inside the optimizer's state."""
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    save_run("run.pth", model, optimizer, epoch=3)
    cut_inside("run.pth", optimizer.state_dict()["state"][4]["exp_avg"])
    return model, optimizer


def test_a_cut_run_lists_what_survived_and_what_is_lost(cut_run, ckpt):
    listing = ckpt("info", "run.pth", status=2).out
    assert "model/head.weight" in listing
    assert "optimizer/state/7/exp_avg_sq" in listing.partition("Lost")[2]


def test_a_cut_run_says_where_it_ends(cut_run, ckpt):
    assert "it ends inside optimizer/state/4/exp_avg." in ckpt("info", "run.pth", status=2).err


def test_a_cut_run_says_how_to_rescue_its_weights(cut_run, ckpt):
    error = ckpt("info", "run.pth", status=2).err
    assert "All 11 weights are whole" in error
    assert "--weights-only --salvage" in error


def test_a_cut_file_from_moments_ago_may_be_still_being_written(cut_run, ckpt):
    assert "still being written" in ckpt("info", "run.pth", status=2).err


def test_an_older_cut_file_was_interrupted(cut_run, ckpt):
    os.utime("run.pth", (0, 0))
    assert "interrupted" in ckpt("export", "run.pth", "-o", "out.pt", status=2).err
    assert files_here() == ["run.pth"]


def test_a_cut_run_fails_its_check(cut_run, ckpt):
    assert "cut short" in ckpt("check", "run.pth", status=1).out


def test_a_cut_run_is_not_edited(cut_run, ckpt):
    assert "cut short" in ckpt("edit", "run.pth", "-o", "out.pt", "--base-lr", "1", status=2).err
    assert files_here() == ["run.pth"]


def test_a_cut_optimizer_is_not_converted(cut_run, ckpt):
    assert "--weights-only" in ckpt("export", "run.pth", "-o", "out.pdparams", "--salvage", status=2).err
    assert files_here() == ["run.pth"]


def test_what_was_opened_by_salvage_is_not_exported_unasked(cut_run):
    with pytest.raises(explorer.ChoiceNeeded, match="--salvage"):
        explorer.export(explorer.open("run.pth", salvage=True), "out.pt")
    assert files_here() == ["run.pth"]


def test_the_weights_of_a_cut_run_are_rescued(cut_run, ckpt):
    model, _ = cut_run
    ckpt("export", "run.pth", "-o", "weights.pt", "--weights-only", "--salvage")
    assert_same(torch.load("weights.pt"), model.state_dict())


def test_a_salvage_reports_what_is_lost(cut_run, ckpt):
    report = ckpt("export", "run.pth", "-o", "all.pt", "--salvage", "--json").json
    assert report["lost"] == ckpt("info", "run.pth", "--salvage", "--json").json["lost"]
    assert len(report["lost"]) == 11
    assert "cannot resume" in " ".join(report["warnings"])


def test_a_salvage_keeps_all_that_survived(cut_run, ckpt):
    _, optimizer = cut_run
    ckpt("export", "run.pth", "-o", "all.pt", "--salvage")
    assert_same(torch.load("all.pt")["optimizer"]["state"][3], optimizer.state_dict()["state"][3])
    ckpt("diff", "run.pth", "all.pt", "--salvage")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("kind", "rescued"), [("zip", "rescued.pth"), ("safetensors", "rescued.safetensors")]
)
def test_the_rescue_is_a_command_that_keeps_the_format(kind, rescued, compressed):
    SAVERS[kind](saved := weights(), "in.bin")
    cut_inside("in.bin", saved["w5"])
    if compressed:
        Path("in.bin").write_bytes(gzip.compress(Path("in.bin").read_bytes()))
    with pytest.raises(explorer.CutShort) as raised:
        explorer.open("in.bin")
    (command,) = remedies_in(str(raised.value))
    assert Remedy("out", rescued) in command.options


def test_views_of_a_cut_storage_survive_and_lists_keep_their_places():
    flat = torch.randn(1000)
    torch.save({"views": [flat[:100], flat[900:], flat[100:200]]}, "in.pt")
    cut_inside("in.pt", flat[500:])
    explorer.export("in.pt", "out.pt", salvage=True)
    assert_same(torch.load("out.pt")["views"], [flat[:100], "(lost 1)", flat[100:200]])


def start_of_a_file(saved):
    """It ends inside w5."""
    content = torch_bytes(saved)
    return content[: content.index(raw_bytes(saved["w5"])) + 40]


def test_salvage_does_not_take_zeros_for_values():
    saved = weights()
    Path("in.pt").write_bytes(start_of_a_file(saved).ljust(len(torch_bytes(saved)), b"\0"))
    assert list(explorer.open("in.pt", salvage=True)) == ["w0", "w1", "w2", "w3", "w4"]


def test_salvage_does_not_take_damage_for_values():
    saved = weights()
    Path("in.pt").write_bytes(start_of_a_file(saved).replace(raw_bytes(saved["w2"])[:4], b"ABCD"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.export("in.pt", "out.pt", salvage=True)


@pytest.mark.parametrize("length", [20, -100])
def test_the_other_shards_survive_one_that_is_cut(length, ckpt):
    saved = weights()
    torch.save(saved, "in.pt")
    explorer.export("in.pt", "folder", max_shard_size=1500)
    shard = sorted(Path("folder").glob("*.safetensors"))[1]
    shard.write_bytes(shard.read_bytes()[:length])
    assert f"{shard.name} is cut short" in ckpt("info", "folder", status=2).err
    lost = explorer.export("folder", "out.pt", salvage=True).plan.lost
    assert lost
    assert_same(torch.load("out.pt"), {key: value for key, value in saved.items() if key not in lost})


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"dtype": "float16"},
        {"to": "paddle"},
        {"to": "safetensors"},
        {"to": "npz"},
        {"weights_only": True},
    ],
)
@pytest.mark.parametrize("order", [b"little", b"big"])
def test_no_export_passes_on_a_record_that_fails_its_checksum(choices, order):
    torch.save({"fc.weight": torch.zeros(3, 5).t(), "fc.bias": torch.ones(5)}, "plain.pt")
    repack("plain.pt", "in.pt", lambda name, data: order if name.endswith("byteorder") else data)
    Path("in.pt").write_bytes(Path("in.pt").read_bytes().replace(bytes(60), bytes(30) + b"\1" + bytes(29), 1))
    with pytest.raises(explorer.Unreadable, match="data/0 does not match its checksum"):
        explorer.export("in.pt", "out.pt", **choices)
    assert files_here() == ["in.pt", "plain.pt"]


def test_a_flipped_bit_in_an_npz_is_not_passed_on():
    np.savez("in.npz", w=np.full(99, 7, "u1"))
    Path("in.npz").write_bytes(Path("in.npz").read_bytes().replace(b"\7" * 99, b"\7" * 98 + b"\6"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.export("in.npz", "out.pt")


def test_a_crc_of_zero_means_that_none_was_written():
    saved = weights()
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(saved, "in.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    explorer.export("in.pt", "out.pt")
    assert zipfile.ZipFile("out.pt").testzip() is None
    assert explorer.check("in.pt").healthy
    assert_same(torch.load("out.pt"), saved)


def replace_by_rename():
    torch.save({"w": torch.zeros(1 << 20)}, "next.pt")
    Path("next.pt").replace("in.pt")


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("change", "make"),
    [
        ("replaced", replace_by_rename),
        ("replaced", lambda: torch.save({"w": torch.zeros(1 << 20)}, "in.pt")),
        ("truncated", lambda: os.truncate("in.pt", 1 << 20)),
        ("deleted", lambda: Path("in.pt").unlink()),
    ],
)
def test_a_change_during_an_export_gives_the_old_version_or_nothing(change, make, released):
    torch.save({"w": torch.ones(1 << 20)}, "in.pt")
    os.utime("in.pt", (0, 0))
    checkpoint = explorer.open("in.pt")
    if released:  # as on Windows
        checkpoint.files[0].release()
    sent = pickle.dumps(checkpoint["w"])
    assert checkpoint.changed_files() == []

    class Meddling(explorer.Progress):
        def advance(self, count):
            if count > 9999 and not checkpoint.changed_files():
                make()

    try:
        explorer.export(checkpoint, "out.pt", progress=Meddling())
        assert torch.load("out.pt")["w"].all()
    except explorer.SourceChanged:
        assert not Path("out.pt").exists()
    assert checkpoint.changed_files() == [(checkpoint.path, change)]
    with pytest.raises(explorer.Unreadable):
        pickle.loads(sent).numpy()
