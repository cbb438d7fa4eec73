"""Zip and tar archives of checkpoints."""

import gzip
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch

import explorer
from tests.formats.makers import (
    WEIGHTS,
    assert_usable,
    side_data,
    tar_bytes,
    torch_bytes,
    unread,
    write_zip,
)
from tests.support import (
    Small,
    assert_same,
)


def test_a_bundle_names_each_member_that_it_cannot_read():
    members = {
        "policy.pth": torch_bytes(WEIGHTS),
        "optimizer.pth": torch_bytes(WEIGHTS)[:-99],
        "empty.pt": b"",
        "model.onnx": b"graph",
        "log.txt.gz": gzip.compress(b"text"),
        "more.tar": tar_bytes({"a.pt": torch_bytes(1)}),
        "__MACOSX/._policy.pth": b"\0\5\26\7",
    }
    write_zip("in.zip", members)
    assert unread("in.zip") == {
        "optimizer.pth": True,
        "empty.pt": True,
        "model.onnx": False,
        "more.tar": False,
    }
    assert side_data("in.zip") == ["log.txt.gz"]


def test_the_metadata_of_a_bundles_member_is_side_data():
    write_zip("in.zip", {"a.safetensors": safetensors.torch.save(WEIGHTS, {"alpha": "8"})})
    (found,) = explorer.open("in.zip").side_data
    assert json.loads(found.content.read(0, found.content.size)) == {"alpha": "8"}


def test_a_changed_setting_in_a_bundle_fails_its_checksum():
    write_zip("in.zip", {"a.pt": torch_bytes(WEIGHTS), "args.pkl": pickle.dumps({"name": "before"})})
    Path("in.zip").write_bytes(Path("in.zip").read_bytes().replace(b"before", b"beyond"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.open("in.zip")


@pytest.fixture(params=[zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, "tar"])
def policy(request):
    """The weights in the archive `agent`, which also has their optimizer."""
    model = Small()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    members = {
        "data": b"{}",
        "../policy.pth": torch_bytes(model.state_dict()),
        "optimizer.pth": torch_bytes(optimizer.state_dict(), _use_new_zipfile_serialization=False),
    }
    if request.param == "tar":
        Path("agent").write_bytes(tar_bytes(members))
    else:
        with zipfile.ZipFile("agent", "w", request.param) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    return model.state_dict()


def test_an_archive_of_checkpoints_opens_as_one_tree(policy):
    assert_usable("agent", {f"../policy.pth/{key}": value for key, value in policy.items()})


def test_the_optimizer_in_an_archive_is_found(policy, ckpt):
    assert "SGD at optimizer.pth" in ckpt("info", "agent").out


def test_an_archive_gives_clean_weights(policy, ckpt):
    ckpt("export", "agent", "-o", "weights.pt", "--weights-only")
    assert_same(torch.load("weights.pt"), policy)


def test_edits_are_not_saved_as_an_archive(policy, ckpt):
    assert "Export it instead" in ckpt("edit", "agent", "-o", "x.zip", "--base-lr", "1", status=2).err


def test_a_cut_archive_is_called_cut(policy, ckpt):
    Path("agent").write_bytes(Path("agent").read_bytes()[: Path("agent").stat().st_size // 3])
    assert "cut short" in ckpt("info", "agent", status=2).err
