"""Distributed checkpoints."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as distributed
from torch import nn

import explorer
from explorer.core.errors import Refused, Unreadable
from tests.formats.makers import (
    assert_usable,
    export_warnings,
)
from tests.support import (
    Small,
    assert_same,
    raw_bytes,
    train,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_milestones_from_a_distributed_folder_still_lower_the_rate():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 2, 4], 0.5)
    distributed.save({"scheduler": scheduler.state_dict()}, checkpoint_id="d", no_dist=True)
    export_warnings("d", "a.pt")
    scheduler.load_state_dict(torch.load("a.pt")["scheduler"])
    train(model, optimizer, 5, scheduler)
    assert (scheduler.milestones, scheduler.get_last_lr()) == (Counter([2, 2, 4]), [0.125])


def test_a_quantized_tensor_from_a_distributed_folder_is_kept():
    quantized = torch.quantize_per_tensor(torch.randn(3), 0.1, 0, torch.qint8)
    distributed.save({"q": quantized}, checkpoint_id="d", no_dist=True)
    export_warnings("d", "a.pt")
    assert torch.equal(torch.load("a.pt")["q"], quantized)


@pytest.fixture
def hugging_face_pieces():
    writer = distributed.HuggingFaceStorageWriter("d", save_distributed=True)
    distributed.save({"a": torch.ones(2)}, storage_writer=writer, no_dist=True)
    return Path("d")


def test_a_folder_of_pieces_saved_for_hugging_face_is_named(hugging_face_pieces):
    with pytest.raises(Unreadable, match="each rank's pieces"):
        explorer.open(hugging_face_pieces)


def test_a_piece_saved_for_hugging_face_is_not_exported_as_the_whole(hugging_face_pieces):
    with pytest.raises(Refused, match="that rank's piece"):
        export_warnings(next(hugging_face_pieces.glob("*.safetensors")), "a.pt")


TWO_RANKS = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=int(sys.argv[1]), world_size=2)
mesh, whole = init_device_mesh("cpu", (2,)), torch.load("whole.pt")
for key, how in (("rows", Shard(0)), ("columns", Shard(1)), ("one_row", Shard(0)), ("copied", Replicate())):
    whole["model"][key] = distribute_tensor(whole["model"][key], mesh, [how])
dcp.save(whole, checkpoint_id="saved")
dcp.save(whole, checkpoint_id="apart", use_collectives=False)
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def saved_by_two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    model = {
        "rows": torch.randn(7, 3),
        "columns": torch.randn(4, 5, 2).bfloat16(),
        "one_row": torch.randn(1, 6),
        "copied": torch.arange(5),
        "scalar": torch.tensor(2.0),
    }
    torch.save({"model": model, "epoch": 3, "history": [{"loss": 0.5}, {"loss": 0.25}]}, folder / "whole.pt")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-c", TWO_RANKS]
    ranks = [
        subprocess.Popen([*command, rank, folder / "meeting"], cwd=folder, env=environment) for rank in "01"
    ]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    return folder, model


@pytest.fixture
def model(saved_by_two_ranks):
    """The whole weights. The folders `saved`, and `apart` with an index for each rank, are copied here."""
    folder, model = saved_by_two_ranks
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return model


def test_a_save_from_two_ranks_is_put_together_again(model):
    assert_usable("saved", {f"model/{key}": value for key, value in model.items()})
    assert_same({key: torch.load("out.pt")["model"][key] for key in model}, model)


@pytest.mark.parametrize("path", ["saved/.metadata", "saved/__1_0.distcp", "apart"])
def test_any_way_into_a_distributed_save_gives_the_whole(path, model):
    assert explorer.diff(path, "whole.pt").same


def test_one_ranks_own_index_is_not_taken_for_the_whole(model, ckpt):
    assert "only a part of" in ckpt("info", "apart/__0.metadata", status=2).err


def test_a_block_is_read_across_the_ranks_pieces(model):
    box = (slice(1, 3), slice(2, 4), slice(1, 2))
    assert explorer.open("saved")["model/columns"].read(box).tobytes() == raw_bytes(model["columns"][box])


def test_a_changed_piece_fails_its_checksum(model, ckpt):
    second = Path("saved/__1_0.distcp")
    second.write_bytes(second.read_bytes().replace(raw_bytes(model["rows"][4:]), bytes(36)))
    assert "checksum" in ckpt("export", "saved", "-o", "bad.pt", status=2).err
    assert "checksum" in ckpt("check", "saved", status=1).out


def test_a_ranks_file_that_is_cut_is_named(model, ckpt):
    second = Path("saved/__1_0.distcp")
    second.write_bytes(second.read_bytes()[:-9])
    assert "__1_0.distcp is cut short" in ckpt("info", "saved", status=2).err


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ("apart/__1.metadata", "lacks __1.metadata"),
        ("saved/__1_0.distcp", "lists: __1_0.distcp"),
        ("saved/.metadata", "lacks .metadata"),
    ],
)
def test_a_missing_file_of_a_distributed_save_is_named(missing, cause, model, ckpt):
    Path(missing).unlink()
    assert cause in ckpt("info", Path(missing).parent, status=2).err


def test_a_distributed_index_cannot_point_outside_its_folder(model, ckpt):
    index = Path("saved/.metadata")
    index.write_bytes(index.read_bytes().replace(b"__1_0.distcp", b"../whole.pt "))
    assert "points outside its own folder" in ckpt("info", "saved", status=2).err


@pytest.mark.parametrize("flavour", list(distributed.filesystem.SerializationFormat))
def test_an_optimizer_from_a_distributed_save_loads_again(flavour):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    writer = distributed.FileSystemWriter("saved", serialization_format=flavour)
    distributed.save(saved, storage_writer=writer)
    explorer.export("saved", "out.pt")
    loaded = torch.load("out.pt")
    assert_same(loaded["model"], dict(saved["model"]))
    assert_same(loaded["optimizer"], saved["optimizer"])
    assert explorer.info("saved").optimizers[0]["groups"][0]["params"] == list(dict(model.named_parameters()))
