"""Files past a stated limit are refused, and shared parts cost no more than their size."""

import pickle
import zipfile
from pathlib import Path

import pytest
import torch

import explorer
from explorer.core import tree
from explorer.formats.pickles import skeleton


def test_shared_subtrees_cost_only_their_size():
    node = [torch.ones(1)]
    for _ in range(80):
        node = [node, node]
    torch.save(node, "in.pt")
    explorer.export("in.pt", "out.pt")
    assert len(explorer.info("out.pt")["tensors"]) == 1


START = b"\x80\x04"


DEEP = b")" + b"\x85" * 500_000


DOUBLED = b")" + b"2\x86" * 80


@pytest.mark.parametrize("key", [DEEP, DOUBLED], ids=["deep", "doubled"])
@pytest.mark.parametrize(
    "use",
    [
        b"}%bNs",
        b"}(%bNu",
        b"(%bNd",
        b"\x8f(%b\x90",
        b"(%b\x91",
        b"cbuiltins\nset\n(%bl\x85R",
        b"ccollections\nOrderedDict\n(%bN\x86l\x85R",
        b"ca\nB\n)R%bNs",
    ],
)
def test_a_key_that_cannot_be_hashed_safely_is_refused(key, use):
    Path("in.pkl").write_bytes(START + use % key + b".")
    with pytest.raises(explorer.Unreadable, match="past a limit: a key"):
        explorer.open("in.pkl")


def test_ordinary_tuples_are_keys():
    saved = {(1, ("a", 2.0)): {(3,), frozenset({(4, 5)})}, "one": {(): None}}
    Path("in.pkl").write_bytes(pickle.dumps(saved))
    assert explorer.open("in.pkl").root == saved


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (DEEP, "nested more than 2,000"),
        (
            b"c_codecs\nencode\nq\0X\0\0\1\0" + bytes(1 << 16) + b"\x8c\6latin1\x86q\1" + b"h\0h\1R" * 99,
            "copies",
        ),
        (b"X\0\0\x20\0" + bytes(1 << 21) + b"q\0" + b"}h\0" * 99 + b"N" + b"s" * 99, "paths add up"),
    ],
    ids=["tuples", "copies", "paths"],
)
def test_a_small_file_cannot_ask_for_endless_work(code, cause, monkeypatch):
    monkeypatch.setattr(tree, "MAX_PATH_CHARACTERS", 10**8)
    Path("in.pkl").write_bytes(START + code + b".")
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open("in.pkl")


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (tree, "MAX_NODES", "more than 500 tensors"),
        (skeleton, "MAX_OBJECTS", "more than 500 objects"),
        (skeleton, "MAX_SKELETON_BYTES", "index is larger"),
    ],
)
def test_each_size_limit_is_named(module, limit, cause, monkeypatch):
    torch.save([torch.ones(1)[:] for _ in range(600)], "in.pt")
    monkeypatch.setattr(module, limit, 500)
    with pytest.raises(explorer.Unreadable, match=f"in.pt is past a limit: .*{cause}"):
        explorer.open("in.pt")


def test_an_index_that_inflates_beyond_reason_is_refused_unread():
    with zipfile.ZipFile("in.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", START + b"]" * 20_000_000 + b".")
        archive.writestr("a/version", "3")
    with pytest.raises(explorer.Unreadable, match="compressed to less than"):
        explorer.open("in.pt")


@pytest.mark.parametrize(
    ("offset", "shape", "strides", "cause"),
    [
        (1, (4,), (1,), "reaches past"),
        (0, (2, 2), (3, 1), "reaches past"),
        (-1, (1,), (1,), "impossible"),
        (3, (2,), (-1,), "impossible"),
        (0, (2.0,), (1,), "impossible"),
        (0, (1,) * 65, (1,) * 65, "impossible"),
        (0, (0, 1 << 62), (1, 1), "impossible"),
        (0, (1 << 40,), (0,), "repeats its values"),
    ],
)
def test_a_view_is_checked_against_its_storage(offset, shape, strides, cause):
    class View:
        def __reduce__(self):
            return torch._utils._rebuild_tensor, (torch.ones(4)._typed_storage(), offset, shape, strides)

    torch.save(View(), "in.pt")
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open("in.pt")


@pytest.mark.parametrize(
    "value",
    [b")" + b"\x85" * 1900, DOUBLED, b"]q\0h\0a", b"}" + b"q\0" + b"0}(K\0h\0K\1h\0uq\0" * 80],
    ids=["deep", "doubled", "cycle", "dicts"],
)
def test_deep_shared_and_cyclic_values_go_through_every_command(value, ckpt):
    Path("in.pkl").write_bytes(START + b"}(\x8c\5epochK\1\x8c\1x" + value + b"u.")
    ckpt("info", "in.pkl")
    ckpt("check", "in.pkl")
    ckpt("export", "in.pkl", "-o", "out.pt")
    ckpt("edit", "out.pt", "-o", "edited.pt", "--set", "epoch=2")
    assert [one["a"] for one in ckpt("diff", "in.pkl", "edited.pt", "--json", status=1).json["values"]] == [
        "epoch"
    ]
