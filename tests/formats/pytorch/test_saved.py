"""What torch.save writes, read and written back."""

import argparse
import collections
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

import explorer
from explorer.core.dtypes import DTYPES
from tests.formats.makers import (
    Call,
    export_warnings,
    load_whole,
    random_bits,
    views,
)
from tests.support import (
    Small,
    assert_same,
    raw_bytes,
    tagged,
)


@pytest.fixture
def main_params():
    for name, value in (("a.pt", 1.0), ("b.pt", 2.0)):
        weight = nn.Parameter(torch.ones(2))
        weight.main_param = torch.full((2,), value)
        torch.save({"w": weight}, name)


def test_a_tensors_attributes_are_compared(main_params):
    assert not explorer.diff("a.pt", "b.pt").same


def test_a_torch_file_keeps_a_tensors_attributes(main_params):
    assert not export_warnings("a.pt", "c.pt")
    assert explorer.diff("a.pt", "c.pt").same


@pytest.mark.parametrize(("out", "weights_only"), [("c.safetensors", False), ("c.pt", True)])
def test_a_tensors_attribute_that_is_left_out_is_named(out, weights_only, main_params):
    assert "main_param" in export_warnings("a.pt", out, weights_only=weights_only)


def test_a_wrapper_subclass_is_exported_for_the_cpu():
    rebuild, (inner, kind, args, state) = TwoTensor(torch.ones(2), torch.ones(2)).__reduce_ex__(2)
    on_gpu = (*args[:6], torch.device("cuda:0"), *args[7:])
    torch.save({"w": Call(rebuild, inner, kind, on_gpu, state)}, "a.pt")
    export_warnings("a.pt", "b.pt")
    assert load_whole("b.pt")["w"].device.type == "cpu"


DENSE = [name for name in DTYPES if not name.startswith("q")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DENSE)
def test_every_dtype_is_read_and_written_bit_for_bit(name):
    tensor = random_bits(name)
    expected = tensor.view(torch.uint8).numpy().tobytes()
    torch.save({"t": tensor}, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        assert (checkpoint["t"].dtype.name, checkpoint["t"].numpy().tobytes()) == (name, expected)
    explorer.export("in.pt", "out.pt")
    loaded = torch.load("out.pt", mmap=True)["t"]
    assert (loaded.dtype, loaded.view(torch.uint8).numpy().tobytes()) == (tensor.dtype, expected)


every_container = pytest.mark.parametrize(
    ("zipped", "protocol"), [(True, 2), (True, 5), (False, 1), (False, 2), (False, 4)]
)


@every_container
def test_views_are_read_as_their_values(zipped, protocol):
    torch.save(saved := views(), "in.bin", _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    with explorer.open("in.bin") as checkpoint:
        assert checkpoint.format.name == ("torch-zip" if zipped else "torch-legacy")
        assert {path: tensor.numpy().tobytes() for path, tensor in checkpoint.tensors} == {
            key: raw_bytes(tensor) for key, tensor in saved.items()
        }


@every_container
def test_views_are_written_with_their_strides_and_sharing(zipped, protocol):
    torch.save(saved := views(), "in.bin", _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    explorer.export("in.bin", "out.pt")
    for loaded in (torch.load("out.pt"), torch.load("out.pt", mmap=True)):
        assert_same(loaded, saved)
        assert loaded["sliced"].stride() == saved["sliced"].stride()
        assert loaded["sliced"].untyped_storage().data_ptr() == loaded["base"].untyped_storage().data_ptr()


plain_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.just(torch.arange(3)),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=20,
)


@given(plain_values, st.sampled_from([2, 4]))
def test_any_root_comes_back_and_passes_weights_only(root, protocol):
    torch.save(root, "in.pt", pickle_protocol=protocol)
    explorer.export("in.pt", "out.pt", force=True)
    assert_same(torch.load("out.pt", weights_only=True), root)


class Outer:
    class Nested:
        def __init__(self):
            self.size = 3


class Slotted:
    __slots__ = ("value",)


class Tagged(torch.Tensor):
    pass


class Stack(list):
    pass


@pytest.fixture(params=[2, 4])
def objects(request):
    model, slotted, noted = Small(), Slotted(), torch.ones(2)
    slotted.value, noted.note, model.owner = 7, "kept", [model]
    saved = {
        "args": argparse.Namespace(lr=0.1, root=Path("data")),
        "model": model,
        "objects": [Outer.Nested(), slotted, Stack([1, 2]), torch.ones(2).as_subclass(Tagged), noted],
        "plain": [
            collections.defaultdict(list, a=[1]),
            collections.Counter("aab"),
            frozenset({1}),
            {2},
            bytearray(b"x"),
            1j,
            range(3),
        ],
        "numpy": [np.float64(0.5), np.arange(900.0), np.array(["a", None])],
        "special": [torch.eye(2).to_sparse(), torch.empty(2, device="meta"), torch.Size([2]), torch.float16],
    }
    torch.save(saved, "in.pt", pickle_protocol=request.param)
    return saved


@pytest.fixture
def written_back(objects):
    explorer.export("in.pt", "out.pt")
    return torch.load("out.pt", weights_only=False)


def test_unknown_objects_are_browsable(objects):
    with explorer.open("in.pt") as checkpoint:
        assert (checkpoint["args/lr"], checkpoint["objects/1/value"]) == (0.1, 7)
        assert checkpoint["model/_modules/head/_parameters/weight"].shape == (3, 5)


def test_an_export_says_that_its_objects_need_the_unsafe_loader(objects):
    assert "weights_only=False" in explorer.export("in.pt", "out.pt").plan.notes[0]


def test_pythons_own_objects_are_written_back(objects, written_back):
    assert (written_back["args"], written_back["plain"]) == (objects["args"], objects["plain"])


def test_a_model_is_written_back_with_its_cycles(objects, written_back):
    assert_same(written_back["model"].state_dict(), objects["model"].state_dict())
    assert written_back["model"].owner[0] is written_back["model"]


def test_objects_are_written_back_with_their_classes_and_state(objects, written_back):
    assert [type(one) for one in written_back["objects"]] == [type(one) for one in objects["objects"]]
    nested, slotted, stack, _, noted = written_back["objects"]
    assert (nested.size, slotted.value, stack, noted.note) == (3, 7, [1, 2], "kept")


def test_numpys_objects_are_written_back(objects, written_back):
    assert all(np.array_equal(*pair) for pair in zip(written_back["numpy"], objects["numpy"], strict=True))


def test_torchs_special_values_are_written_back(objects, written_back):
    assert torch.equal(written_back["special"][0].to_dense(), torch.eye(2))
    assert written_back["special"][2:] == objects["special"][2:]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_from_the_file_is_run_even_by_verify(ckpt):
    torch.save({"weights": Small().state_dict(), "trap": Trap()}, "trap.pt")
    assert "mkdir" in ckpt("info", "trap.pt").out
    assert "stand-ins" in ckpt("export", "trap.pt", "-o", "out.pt", "--verify").out
    assert not Path("ran").exists()


@pytest.mark.parametrize("device", ["cuda:3", "mps", "npu:0"])
def test_any_device_tag_is_shown_and_exported_as_cpu(device):
    with tagged(device):
        torch.save({"w": torch.ones(2)}, "in.pt")
    assert explorer.info("in.pt")["tensors"][0]["device"] == device
    explorer.export("in.pt", "out.pt")
    assert torch.load("out.pt")["w"].tolist() == [1, 1]
