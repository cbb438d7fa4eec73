"""Sparse, quantized and meta tensors."""

import gc
import pickle
import weakref

import numpy as np
import paddle
import pytest
import torch
from torch import nn

import explorer
from explorer.formats.pytorch import encoded
from tests.formats.makers import (
    export_warnings,
    load_whole,
    special_tensors,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_reading_a_sparse_tensor_does_not_keep_it_alive():
    torch.save(torch.eye(3).to_sparse(), "in.pt")
    with explorer.open("in.pt") as checkpoint:
        checkpoint.root.numpy()
        tensor = weakref.ref(checkpoint.root)
    del checkpoint
    gc.collect()
    assert tensor() is None


def test_sparse_and_meta_tensors_with_attributes_are_tensors():
    sparse = torch.eye(2).to_sparse()
    sparse.tag = 1
    torch.save({"s": sparse, "m": nn.Buffer(torch.ones(2, device="meta"))}, "a.pt")
    with explorer.open("a.pt") as checkpoint:
        assert list(checkpoint) == ["s", "m"]
    export_warnings("a.pt", "b.pt")
    loaded = load_whole("b.pt")
    assert loaded["s"].tag == 1
    assert torch.equal(loaded["s"].to_dense(), torch.eye(2))
    assert loaded["m"].is_meta
    assert isinstance(loaded["m"], nn.Buffer)


def plain(tensor):
    return (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).detach().double().numpy()


@pytest.fixture
def special():
    torch.save(saved := special_tensors(), "in.pt")
    return saved


def test_sparse_and_quantized_tensors_read_as_their_values(special):
    with explorer.open("in.pt") as checkpoint:
        assert list(checkpoint) == list(special)
        for key, tensor in pickle.loads(pickle.dumps(checkpoint.tensors)):
            assert tensor.dtype.name == str(special[key].dtype).removeprefix("torch.")
            box = tuple(slice(1, length) for length in tensor.shape)
            assert np.allclose(tensor.numpy().astype(float), plain(special[key]))
            assert np.allclose(tensor.read(box).astype(float), plain(special[key])[box])


def test_a_sparse_tensor_is_listed_with_its_form(special, ckpt):
    assert "sparse bsr" in ckpt("info", "in.pt", "--stats", "--sha256").out


def test_sparse_and_quantized_tensors_are_healthy(special, ckpt):
    ckpt("check", "in.pt")


@pytest.mark.parametrize("options", [["--verify"], ["--weights-only", "--dtype", "float16"]])
def test_sparse_and_quantized_tensors_are_written_as_they_came(options, special, ckpt):
    ckpt("export", "in.pt", "-o", "out.pt", *options)
    ckpt("diff", "in.pt", "out.pt")
    for key, tensor in torch.load("out.pt").items():
        assert (tensor.layout, tensor.dtype) == (special[key].layout, special[key].dtype)
        assert np.array_equal(plain(tensor), plain(special[key]))


@pytest.mark.parametrize("name", ["out.npz", "out.pdparams"])
def test_other_formats_ask_before_they_take_plain_values(name, special, ckpt):
    assert "--dtype float32" in ckpt("export", "in.pt", "-o", name, status=2).err


@pytest.mark.parametrize(("name", "load"), [("out.npz", np.load), ("out.pdparams", paddle.load)])
def test_a_dtype_gives_other_formats_the_plain_values(name, load, special, ckpt):
    ckpt("export", "in.pt", "-o", name, "--dtype", "float32")
    assert all(np.allclose(load(name)[key], plain(tensor)) for key, tensor in special.items())


@pytest.fixture
def large_graphs():
    side = encoded.MAX_SPARSE_ELEMENTS
    for name, value in (("a.pt", 1.0), ("b.pt", 2.0)):
        torch.save({"graph": torch.sparse_coo_tensor([[5], [7]], [value], (side, side))}, name)


def test_a_very_large_sparse_tensor_is_listed_by_its_parts(large_graphs):
    assert len(explorer.info("a.pt", stats=True).tensors) == 2


def test_a_very_large_sparse_tensor_is_compared(large_graphs):
    assert not explorer.diff("a.pt", "b.pt").same


def test_a_very_large_sparse_tensor_is_written_back(large_graphs):
    explorer.export("a.pt", "out.pt")
    assert torch.load("out.pt")["graph"]._indices().tolist() == [[5], [7]]


@pytest.fixture
def meta():
    torch.save({"fc.weight": torch.empty(2, 3, device="meta"), "fc.bias": torch.ones(2)}, "meta.pt")
    return "meta.pt"


def test_a_meta_tensor_is_listed_without_values(meta, ckpt):
    found = ckpt("info", meta, "--json", "--stats", "--sha256").json["tensors"][0]
    fields = [found[key] for key in ("dtype", "shape", "device", "stats", "sha256")]
    assert fields == ["float32", [2, 3], "meta", None, None]


def test_a_meta_tensor_is_flagged(meta, ckpt):
    assert "no values: fc.weight" in ckpt("check", meta).out


def test_a_meta_tensor_equals_itself_but_not_zeros(meta):
    torch.save({"fc.weight": torch.zeros(2, 3), "fc.bias": torch.ones(2)}, "zeros.pt")
    assert explorer.diff(meta, meta).same
    assert not explorer.diff(meta, "zeros.pt").same


@pytest.mark.parametrize("name", ["out.safetensors", "out.pdparams"])
def test_a_meta_tensor_is_never_given_values(name, meta, ckpt):
    assert "meta tensors" in ckpt("export", meta, "-o", name, "--dtype", "float32", status=2).err


def test_a_meta_tensor_stays_meta_in_a_torch_file(meta, ckpt):
    ckpt("export", meta, "-o", "out.pt", "--weights-only")
    assert torch.load("out.pt")["fc.weight"].is_meta
