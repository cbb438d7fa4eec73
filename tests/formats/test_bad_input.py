import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import explorer
from tests.support import Small, files_here, save_run, train


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "saved web page"),
        (b"/usr/lib/python3/site-packages\n", "is not a PyTorch"),
        (b"PK\x03\x04" + bytes(99), "cut short"),
        (b"\x80\x02}q\x00(X\xff\xff\xff\x7f", "cut short"),
        (b"\x80\x02Nr\xff\xff\xff\x7f." + bytes(999), "damaged"),
        (b"\x80\x02" + b"]" * 5000 + b"a" * 4999 + b".", "nested more than"),
    ],
)
def test_what_is_no_checkpoint_is_named(content, cause, ckpt):
    Path("model.pth").write_bytes(content)
    assert cause in ckpt("info", "model.pth", status=2).err


def test_missing_files_folders_and_pipes_are_named(ckpt):
    os.mkfifo("pipe")
    assert "does not exist" in ckpt("info", "nowhere.pth", status=2).err
    assert "is a folder" in ckpt("info", ".", status=2).err
    assert "not a regular file" in ckpt("info", "pipe", status=2).err


def samples():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    save_run("zip", model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 3))
    torch.save(torch.load("zip"), "legacy", _use_new_zipfile_serialization=False)
    save_file(model.state_dict(), "safetensors")
    arrays = {key: np.tile(value.numpy(), 20) for key, value in model.state_dict().items()}
    for protocol in (2, 4):
        Path(f"pickle{protocol}").write_bytes(pickle.dumps(arrays, protocol))
    np.savez_compressed("arrays.npz", **arrays)
    return [
        Path(name).read_bytes()
        for name in ("zip", "legacy", "safetensors", "pickle2", "pickle4", "arrays.npz")
    ]


@pytest.mark.filterwarnings("ignore")
def test_mutated_files_are_read_or_refused_but_never_crash():
    rng, outcomes = random.Random(0), set()
    for content in samples():
        for _ in range(int(os.environ.get("MUTATIONS", "150"))):
            mutated = bytearray(content[: rng.choice([None, None, None, rng.randrange(len(content))])])
            for _ in range(rng.randint(1, 3) if mutated else 0):
                mutated[rng.randrange(len(mutated))] = rng.randrange(256)
            Path("mutated").write_bytes(mutated)
            try:
                explorer.info("mutated", stats=True, layers=True)
                explorer.export("mutated", "out.pt", from_layout="torch", force=True)
                outcomes.add("read")
            except explorer.CheckpointError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_flipped_bit_is_not_passed_on():
    torch.save({"w": torch.full((1000,), 7, dtype=torch.uint8)}, "in.pt")
    Path("in.pt").write_bytes(Path("in.pt").read_bytes().replace(b"\x07" * 1000, b"\x07" * 999 + b"\x06"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.export("in.pt", "out.pt")
    assert files_here() == ["in.pt"]


def test_a_file_rewritten_while_open_is_noticed_and_one_renamed_over_stays_readable():
    torch.save({"w": torch.ones(9)}, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        torch.save({"w": torch.zeros(99)}, "in.pt")
        with pytest.raises(explorer.SourceChanged):
            checkpoint["w"].numpy()
    with explorer.open("in.pt") as checkpoint:
        torch.save({"w": torch.ones(99)}, "next.pt")
        Path("next.pt").replace("in.pt")
        assert not checkpoint["w"].numpy().any()


def test_shared_subtrees_cost_only_their_size():
    node = [torch.ones(1)]
    for _ in range(80):
        node = [node, node]
    torch.save(node, "in.pt")
    explorer.export("in.pt", "out.pt")
    assert len(explorer.info("out.pt")["tensors"]) == 1


def test_keys_cannot_steer_the_terminal(ckpt):
    torch.save({"\x1b[2Jw\r\n": torch.ones(2), "note": "\x1b]0;title\x07"}, "in.pt")
    printed = ckpt("info", "in.pt").out + ckpt("export", "in.pt", "-o", "x.safetensors", "--dry-run").out
    assert "\\x1b[2Jw\\r\\n" in printed and not set("\x1b\r\x07") & set(printed)
