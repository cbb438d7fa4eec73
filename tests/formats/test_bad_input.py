"""Files that are no checkpoint, or cannot be trusted, are named."""

import errno
import os
from pathlib import Path

import pytest
import torch

import explorer
from tests.support import (
    files_here,
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "saved web page"),
        (b"/usr/lib/python3/site-packages\n", "is not a PyTorch"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:", "an ONNX model"),
        (b"GGUF\x03\0\0\0", "a GGUF model"),
        (b"\x08\x01\x12\xb4\x91\x02\x0a\xd1\x03", "a TensorFlow model"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x89HDF\r\n\x1a\n", "TensorFlow and Keras"),
        (bytes(600), "nothing but zeros"),
        (b"PK", "cut short"),
        (b"PK\x03\x04" + bytes(99), "cut short"),
        (b"\x80\x02}q\x00(X\xff\xff\xff\x7f", "cut short"),
        (b"\x80\x02Nr\xff\xff\xff\x7f." + bytes(999), "damaged"),
        (b"\x80\x02" + b"]" * 5000 + b"a" * 4999 + b".", "nested more than"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_what_is_no_checkpoint_is_named(content, cause, ckpt):
    Path("model.pth").write_bytes(content)
    assert cause in ckpt("info", "model.pth", status=2).err


@pytest.mark.parametrize(
    ("path", "cause"),
    [("nowhere.pth", "does not exist"), (".", "is a folder"), ("pipe", "not a regular file")],
)
def test_a_path_that_is_no_file_is_named(path, cause, ckpt):
    os.mkfifo("pipe")
    assert cause in ckpt("info", path, status=2).err


def test_a_flipped_bit_is_not_passed_on():
    torch.save({"w": torch.full((1000,), 7, dtype=torch.uint8)}, "in.pt")
    Path("in.pt").write_bytes(Path("in.pt").read_bytes().replace(b"\x07" * 1000, b"\x07" * 999 + b"\x06"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.export("in.pt", "out.pt")
    assert files_here() == ["in.pt"]


def test_a_file_rewritten_while_open_is_noticed():
    torch.save({"w": torch.ones(9)}, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        torch.save({"w": torch.zeros(99)}, "in.pt")
        with pytest.raises(explorer.SourceChanged):
            checkpoint["w"].numpy()


def test_a_file_renamed_over_while_open_stays_readable():
    torch.save({"w": torch.zeros(99)}, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        torch.save({"w": torch.ones(99)}, "next.pt")
        Path("next.pt").replace("in.pt")
        assert not checkpoint["w"].numpy().any()


def test_keys_cannot_steer_the_terminal(ckpt):
    torch.save({"\x1b[2Jw\r\n": torch.ones(2), "note": "\x1b]0;title\x07"}, "in.pt")
    printed = ckpt("info", "in.pt").out + ckpt("export", "in.pt", "-o", "x.safetensors", "--dry-run").out
    assert "\\x1b[2Jw\\r\\n" in printed
    assert not set("\x1b\r\x07") & set(printed)


def test_a_file_that_may_not_be_read_is_named(ckpt, monkeypatch):
    Path("in.pt").touch()

    def forbidden(*arguments, **options):  # root may read anything
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "open", forbidden)
    assert "in.pt: permission denied" in ckpt("info", "in.pt", status=2).err
