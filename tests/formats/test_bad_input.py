import errno
import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import explorer
from tests.support import files_here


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


def test_missing_files_folders_and_pipes_are_named(ckpt):
    os.mkfifo("pipe")
    assert "does not exist" in ckpt("info", "nowhere.pth", status=2).err
    assert "is a folder" in ckpt("info", ".", status=2).err
    assert "not a regular file" in ckpt("info", "pipe", status=2).err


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
    assert "\\x1b[2Jw\\r\\n" in printed
    assert not set("\x1b\r\x07") & set(printed)


def test_a_file_that_may_not_be_read_is_named(ckpt, monkeypatch):
    Path("in.pt").touch()

    def forbidden(*arguments, **options):  # root may read anything
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "open", forbidden)
    assert "in.pt: permission denied" in ckpt("info", "in.pt", status=2).err


def shards():
    torch.save({"层.权重": torch.ones(9), "b": torch.zeros(9)}, "in.pt")
    explorer.export("in.pt", "模型.bin", max_shard_size=40)
    return Path("模型.bin.index.json"), json.loads(Path("模型.bin.index.json").read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_and_a_recipe_read_alike_however_they_were_saved(encoding):
    index, content = shards()
    recipe = {"version": 1, "rename": {"层": "layer"}}
    for path, saved in ((index, content), (Path("recipe.json"), recipe)):
        path.write_text("\n" + json.dumps(saved, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    explorer.export(index, "out.pt", recipe="recipe.json")
    assert list(torch.load("out.pt")) == ["layer.权重", "b"]


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        *((name, "outside its own folder") for name in ("../in.pt", "/in.pt", "..\\in.pt", "C:in.pt", "")),
        ("other.bin", "folder lacks: other.bin"),
        ("模型-00001-of-00002.bin", "different saves"),
    ],
)
def test_an_index_names_the_shard_that_is_wrong(shard, cause):
    index, content = shards()
    index.write_text(json.dumps({"weight_map": content["weight_map"] | {"b": shard}}))
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open(index)


class Command:
    def __reduce__(self):
        return os.system, ("touch ran",)


class InsideStorage:
    def __reduce__(self):
        buffer = io.BytesIO()
        torch.save(Command(), buffer, _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (buffer.getvalue(),)


@pytest.mark.parametrize("kind", ["zip", "legacy", "paddle", "nested", "bundle"])
def test_a_pickle_that_would_run_a_command_opens_is_flagged_and_runs_nothing(kind, ckpt):
    Path("run").mkdir()
    path = Path("run/epoch_1.pdparams" if kind == "paddle" else "run/epoch_1.pth")
    saved = {"w": torch.ones(2), "epoch": 1, "trap": InsideStorage() if kind == "nested" else Command()}
    if kind in ("paddle", "nested"):
        path.write_bytes(pickle.dumps(saved | ({"w": np.ones(2)} if kind == "paddle" else {})))
    else:
        torch.save(saved, path, _use_new_zipfile_serialization=kind != "legacy")
    if kind == "bundle":
        content = path.read_bytes()
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner.pth", content)
    for command in ("check", "info"):
        assert "system, which could run commands" in ckpt(command, path).out
    assert "could run commands" in ckpt("diff", path, path, "--html", "report.html").out
    assert "could run commands" in ckpt("history", "run", "--drift").out
    if kind not in ("nested", "bundle"):
        assert (
            "could run commands" in ckpt("edit", path, "-o", f"edited{path.suffix}", "--set", "epoch=2").out
        )
    verify = ["--verify"] * (kind in ("paddle", "nested"))
    assert "could run commands" in ckpt("export", path, "-o", f"out{path.suffix}", *verify).out
    assert "could run commands" not in ckpt("export", path, "-o", f"clean{path.suffix}", "--weights-only").out
    assert not Path("ran").exists()
