"""Checkpoints in gzip."""

import gzip
import pickle
import tracemalloc
from pathlib import Path

import paddle
import pytest
import safetensors.torch
import torch

import explorer
from explorer.formats.nesting import context
from tests.formats.makers import (
    DUMPS,
    WEIGHTS,
    as_lists,
    listed,
    side_data,
    tar_bytes,
    torch_bytes,
)


def write_gzip(content):
    Path("in.gz").write_bytes(packed := gzip.compress(content, 1))
    return packed


@pytest.mark.parametrize("kind", DUMPS)
def test_a_compressed_checkpoint_gives_clean_weights(kind):
    write_gzip(DUMPS[kind](WEIGHTS))
    explorer.export("in.gz", "out.pt", weights_only=True)
    assert as_lists(torch.load("out.pt")) == as_lists(WEIGHTS)


def test_a_compressed_tar_opens_as_nemo_saves_it():
    write_gzip(tar_bytes({"./model_config.yaml": b"a: 1", "./model_weights.ckpt": torch_bytes(WEIGHTS)}))
    assert listed("in.gz") == as_lists(WEIGHTS, "model_weights.ckpt/")
    assert side_data("in.gz") == ["model_config.yaml"]


def test_a_compressed_paddle_file_keeps_its_bfloat16():
    paddle.save({"w": paddle.ones([2]).astype("bfloat16")}, "in.pdparams")
    write_gzip(Path("in.pdparams").read_bytes())
    assert explorer.open("in.gz")["w"].dtype.name == "bfloat16"


def test_several_gzip_streams_are_one_file():
    content = torch_bytes(WEIGHTS)
    Path("in.gz").write_bytes(b"".join(map(gzip.compress, (content[:999], b"", content[999:]))) + bytes(99))
    assert listed("in.gz") == as_lists(WEIGHTS)


@pytest.mark.parametrize("kind", DUMPS)
@pytest.mark.parametrize("lost", [1, 8, 200])
def test_a_cut_gzip_is_called_cut(kind, lost):
    Path("in.gz").write_bytes(write_gzip(DUMPS[kind](WEIGHTS))[:-lost])
    with pytest.raises(explorer.Unreadable, match="cut short"):
        explorer.open("in.gz")


def test_a_cut_gzip_is_salvaged():
    saved = {"first": torch.ones(9), "second": torch.rand(9999)}
    Path("in.gz").write_bytes(write_gzip(torch_bytes(saved))[:-9999])
    assert explorer.open("in.gz", salvage=True).lost == ("second",)


def test_a_changed_bit_in_a_gzip_is_noticed():
    packed = bytearray(gzip.compress(safetensors.torch.save({"w": torch.ones(999)}), 0))
    packed[-99] ^= 1
    Path("in.gz").write_bytes(packed)
    with pytest.raises(explorer.Unreadable, match="is damaged"):
        explorer.check("in.gz")


def test_edits_are_not_saved_under_a_gzip_name(ckpt):
    write_gzip(torch_bytes({"epoch": 1}))
    assert "Export it" in ckpt("edit", "in.gz", "-o", "out.gz", "--set", "epoch=2", status=2).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a log", "what it holds is not a PyTorch"),
        (gzip.compress(pickle.dumps({})), "compressed twice"),
        (b"\x80\x02" + b"N0" * 9 + b"K\0" * 9_000_000 + b".", "index is compressed"),
    ],
    ids=["text", "twice", "index"],
)
def test_a_gzip_that_is_not_read_is_named(content, cause):
    write_gzip(content)
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open("in.gz")


def test_a_gzip_that_unpacks_beyond_reason_is_refused(monkeypatch):
    monkeypatch.setattr(context, "SMALL_UNPACKED_BYTES", 1000)
    Path("in.gz").write_bytes(gzip.compress(torch_bytes(torch.zeros(999_999))))
    with pytest.raises(explorer.Unreadable, match="past a limit: it unpacks"):
        explorer.open("in.gz")


def test_a_gzip_is_never_held_whole():
    write_gzip(torch_bytes({"w": torch.ones(10_000_000)}))
    tracemalloc.start()
    explorer.export("in.gz", "out.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000_000
