"""Checkpoints that a pickle holds as bytes."""

import gzip
import io
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import explorer
from explorer.formats.nesting import context
from tests.formats.makers import (
    as_lists,
    listed,
    torch_bytes,
    unread,
    write_zip,
)
from tests.support import (
    CORPUS,
    Small,
    assert_same,
    files_here,
    tagged,
    train,
)

SKORCH = CORPUS.parent / "faults/files"


def load_torch(content):
    return torch.load(io.BytesIO(content), weights_only=False)


INNER = {
    "zip": (torch_bytes, load_torch),
    "legacy": (lambda saved: torch_bytes(saved, _use_new_zipfile_serialization=False), load_torch),
    "pickle": (pickle.dumps, pickle.loads),
    "safetensors": (safetensors.torch.save, safetensors.torch.load),
}


OUTER = {
    "torch": torch_bytes,
    **{f"protocol {n}": lambda saved, n=n: pickle.dumps(saved, n) for n in (0, 2, 3, 5)},
}


def save(saved, dump=pickle.dumps, path="in.pkl"):
    Path(path).write_bytes(dump(saved))


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("outer", OUTER)
def test_nested_tensors_are_listed(outer, inner):
    weights = Small().state_dict()
    save({"blob": INNER[inner][0](weights)}, OUTER[outer])
    assert listed("in.pkl") == as_lists(weights, "blob/content/")


@pytest.mark.parametrize("holder", [bytes, bytearray, io.BytesIO])
@pytest.mark.parametrize("outer", ["torch", "protocol 3", "protocol 5"])
def test_an_unchanged_file_goes_back_as_the_same_bytes(outer, holder):
    content = torch_bytes(Small().state_dict())
    save({"blob": holder(content)}, OUTER[outer])
    explorer.export("in.pkl", "out.pt")
    loaded = torch.load("out.pt", weights_only=False)["blob"]
    assert len(listed("in.pkl")) == len(Small().state_dict())
    assert type(loaded) is holder
    assert (loaded.getvalue() if holder is io.BytesIO else loaded) == content


@pytest.mark.parametrize("inner", INNER)
def test_a_changed_file_goes_back_in_its_own_format(inner):
    dump, load = INNER[inner]
    weights = Small().state_dict()
    save({"blob": dump(weights)}, torch_bytes)
    explorer.export("in.pkl", "out.pt", drop=["head.bias"])
    del weights["head.bias"]
    assert as_lists(load(torch.load("out.pt")["blob"])) == as_lists(weights)


@pytest.mark.parametrize("inner", ["zip", "pickle"])
def test_a_nested_optimizer_is_edited_and_stays_tied_to_its_model(inner, ckpt):
    dump, load = INNER[inner]
    model = Small()
    train(model, optimizer := torch.optim.Adam(model.parameters(), 0.1))
    save(
        {
            "net": dump({"module_": model, "optimizer_": optimizer, "classes": np.arange(3)}),
            "mean": np.ones(2),
        }
    )
    ckpt("edit", "in.pkl", "-o", "out.pkl", "--base-lr", "0.5")
    loaded = load(pickle.loads(Path("out.pkl").read_bytes())["net"])
    assert loaded["optimizer_"].param_groups[0]["lr"] == 0.5
    assert loaded["optimizer_"].param_groups[0]["params"][-1] is loaded["module_"].head.bias
    assert type(loaded["classes"]) is np.ndarray
    assert_same(loaded["optimizer_"].state_dict()["state"], optimizer.state_dict()["state"])


@pytest.mark.parametrize("inner", ["zip", "pickle"])
def test_an_export_takes_nested_tensors_to_the_cpu(inner):
    dump, load = INNER[inner]
    with tagged("cuda:0"):
        save({"blob": dump({"w": torch.ones(2)})})
    explorer.export("in.pkl", "out.pt")
    assert load(torch.load("out.pt")["blob"])["w"].tolist() == [1, 1]


def test_a_change_that_its_format_cannot_take_is_refused():
    save({"blob": gzip.compress(torch_bytes(Small().state_dict()))})
    with pytest.raises(explorer.Refused, match="cannot be written back with this change"):
        explorer.export("in.pkl", "out.pt", drop=["head.bias"])
    assert files_here() == ["in.pkl"]


def test_clean_weights_of_a_nested_model_load_strictly():
    save({"attributes": torch_bytes({"module_": (model := Small())})})
    explorer.export("in.pkl", "out.pt", weights_only=True)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


def test_a_nested_nan_is_an_error(ckpt):
    save({"blob": torch_bytes({"fc.weight": torch.tensor([1, torch.nan])})})
    assert "1 NaN" in ckpt("check", "in.pkl", status=1).out


def test_a_nested_difference_is_named(ckpt):
    for path, value in (("a.pkl", 1.0), ("b.pkl", 2.0)):
        save({"blob": torch_bytes({"fc.weight": torch.full((2,), value)})}, path=path)
    assert "fc.weight" in ckpt("diff", "a.pkl", "b.pkl", status=1).out


class Command:
    def __reduce__(self):
        return os.system, ("touch ran",)


@pytest.mark.parametrize("protocol", [0, 2, 4])
@pytest.mark.parametrize("outer", OUTER)
def test_a_command_in_a_nested_pickle_is_warned_of(outer, protocol, ckpt):
    save({"blob": pickle.dumps([pickle.dumps(Command(), protocol)])}, OUTER[outer])
    assert "system, which could run commands" in ckpt("check", "in.pkl").out
    assert files_here() == ["in.pkl"]


@pytest.mark.parametrize("inner", INNER)
def test_a_nested_file_that_is_cut_is_needed_and_unread(inner):
    save({"blob": INNER[inner][0](Small().state_dict())[:-30]})
    assert unread("in.pkl") == {"blob": True}


def test_an_unread_file_goes_back_as_it_came():
    save({"blob": (content := torch_bytes(Small().state_dict())[:-30])})
    explorer.export("in.pkl", "out.pt", from_layout="torch")
    assert torch.load("out.pt")["blob"] == content


def test_unread_files_that_differ_are_not_the_same():
    for path, value in (("a.pkl", 1.0), ("b.pkl", 2.0)):
        save({"blob": torch_bytes(torch.full((2,), value))[:-30]}, path=path)
    assert not explorer.diff("a.pkl", "b.pkl").same


def test_other_bytes_stay_bytes():
    write_zip("code.zip", {"train.py": "pass"})
    saved = [
        Path("code.zip").read_bytes(),
        gzip.compress(b"log" * 999),
        b"\x80\x02" + b"\xff" * 999,
        b"x^" * 99,
    ]
    save(saved)
    assert explorer.open("in.pkl").root == saved


@pytest.mark.parametrize("length", [1, 99])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_an_array_of_a_pickles_bytes_stays_an_array(protocol, length):
    content = pickle.dumps({"values": list(range(length))} | dict.fromkeys(map(str, range(length))))
    save({"a": np.frombuffer(content, "u1")}, lambda saved: pickle.dumps(saved, protocol))
    assert listed("in.pkl") == {"a": list(content)}


def nested_times(count):
    content = pickle.dumps(np.ones(99))
    for _ in range(count):
        content = pickle.dumps([content])
    Path("in.pkl").write_bytes(content)


def test_files_are_read_to_the_stated_depth():
    nested_times(context.MAX_DEPTH)
    assert len(listed("in.pkl")) == 1


def test_a_deeper_file_is_named_as_unread():
    nested_times(context.MAX_DEPTH + 1)
    assert unread("in.pkl") == {"0/content/" * context.MAX_DEPTH + "0": False}


def test_files_past_the_stated_number_are_named_as_unread(monkeypatch):
    monkeypatch.setattr(context, "MAX_NESTED_FILES", 2)
    save([pickle.dumps(np.ones(n)) for n in (1, 2, 3)])
    assert unread("in.pkl") == {"further nested files": False}


@pytest.mark.parametrize("outer", ["torch", "protocol 5"])
def test_a_nested_file_is_never_held_whole(outer):
    save({"blob": torch_bytes({"w": torch.ones(6_000_000)})}, OUTER[outer])
    tracemalloc.start()
    explorer.export("in.pkl", "out.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000_000


@pytest.mark.skipif(not SKORCH.is_dir(), reason="the skorch files are not here")
@pytest.mark.parametrize(("name", "distinct"), [("net_cuda.pkl", 26), ("model_0.5.0.pkl", 4)])
def test_skorchs_own_files_open(name, distinct):
    with explorer.open(SKORCH / name) as checkpoint:
        assert len({tensor.identity for _, tensor in checkpoint.tensors}) == distinct
