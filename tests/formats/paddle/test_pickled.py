"""What paddle.save writes, and the plain pickles that look like it."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch

import explorer
from explorer.core.errors import Refused
from explorer.formats.paddle.pickled import bfloat16_doubts
from tests.formats.makers import (
    dump,
    export_warnings,
)
from tests.support import (
    lenet,
)


def test_short_arrays_and_scalars_from_python_2_are_written_back_as_bytes():
    dtype = b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    data = b"U\x04" + np.float32(0.93).tobytes()
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01\x85"
    scalar = b"cnumpy.core.multiarray\nscalar\n" + dtype + data + b"\x86R"
    Path("a.pdparams").write_bytes(
        b"\x80\x02}(U\x01w" + array + dtype + b"\x89" + data + b"tbU\x01s" + scalar + b"u."
    )
    export_warnings("a.pdparams", "b.pdparams")
    loaded = paddle.load("b.pdparams")
    assert loaded["w"].numpy()[0] == loaded["s"] == np.float32(0.93)


@pytest.fixture
def bfloat16_weights():
    paddle.save({"w": paddle.full([2], 1.5).astype("bfloat16")}, "a.pdparams")
    export_warnings("a.pdparams", "a.safetensors")
    paddle.save(paddle.load("a.pdparams", return_numpy=True), "unmarked.bin")


def test_our_paddle_file_keeps_its_bfloat16_under_any_name(bfloat16_weights):
    export_warnings("a.safetensors", "ours.pkl", to="paddle")
    with explorer.open("ours.pkl") as ours:
        assert (ours.format.name, ours["w"].dtype.name) == ("paddle", "bfloat16")
    assert paddle.load("ours.pkl")["w"].dtype == paddle.bfloat16


def test_an_export_warns_that_unmarked_uint16_may_be_bfloat16(bfloat16_weights):
    assert "--from-layout paddle" in export_warnings("unmarked.bin", "b.safetensors")


def test_the_doubt_about_uint16_is_found_without_reading_its_words(bfloat16_weights):
    with explorer.open("unmarked.bin") as checkpoint:
        (doubt,) = checkpoint.notes
        assert bfloat16_doubts(replace(checkpoint, notes=(doubt, "".join(doubt)))) == [doubt]


def test_unmarked_uint16_is_bfloat16_once_declared_paddles(bfloat16_weights):
    assert not export_warnings("unmarked.bin", "b.safetensors", from_layout="paddle")
    assert explorer.diff("a.safetensors", "b.safetensors").same


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_unsigned_arrays_of_a_plain_pickle_are_not_given_to_paddle(dtype):
    dump({"a": np.array([1, 40000], dtype)}, "a.pkl")
    with pytest.raises(Refused, match=rf"cannot hold a \({dtype}\)"):
        export_warnings("a.pkl", "a.pdparams")


def test_paddles_tensors_survive_being_saved_again_as_plain_tuples():
    weight = paddle.ones([2]).astype("bfloat16")
    paddle.save({"model": {"fc.weight": weight}, "epoch": 1}, "a.pdparams")
    dump(pickle.loads(Path("a.pdparams").read_bytes()), "b.pdparams")
    assert explorer.diff("a.pdparams", "b.pdparams").same
    export_warnings("b.pdparams", "c.pdparams")
    assert paddle.load("c.pdparams")["model"]["fc.weight"].name == weight.name


@pytest.fixture
def unsigned_beside_tensors():
    half = paddle.ones([2]).astype("bfloat16")
    paddle.save(
        {"model": {"w": half}, "ids": np.array([1, 40000], "u2"), "seed": np.array([7], "u4")}, "a.pdparams"
    )


def test_unsigned_arrays_beside_paddle_tensors_are_read_as_unsigned(unsigned_beside_tensors):
    with explorer.open("a.pdparams") as opened:
        assert (opened["ids"].dtype.name, opened["model/w"].dtype.name) == ("uint16", "bfloat16")


def test_unsigned_arrays_stay_unsigned_when_the_tensors_are_dropped(unsigned_beside_tensors):
    explorer.export("a.pdparams", "b.pdparams", drop=["model"])
    loaded = paddle.load("b.pdparams")
    assert (loaded["ids"].tolist(), loaded["seed"].tolist()) == ([1, 40000], [7])
    with explorer.open("b.pdparams") as opened:
        assert opened["ids"].dtype.name == "uint16"


@pytest.fixture
def keys():
    model = lenet(torch.nn)
    fresh = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    torch.save({"model": model.state_dict(), "optimizer": fresh.state_dict()}, "net.pth")
    paddle.save(lenet(paddle.nn).state_dict(), "net.pdparams")
    return list(model.state_dict())


def shapes_in(path):
    return {one["path"].removeprefix("model/"): one["shape"] for one in explorer.info(path)["tensors"]}


def test_the_same_network_shows_its_14_keys_from_both_frameworks(keys):
    assert list(shapes_in("net.pth")) == list(shapes_in("net.pdparams")) == keys
    assert len(keys) == 14


def test_each_framework_shows_its_own_layout(keys):
    assert shapes_in("net.pth")["fc1.weight"] == [120, 400]
    assert shapes_in("net.pdparams")["fc1.weight"] == [400, 120]


def test_a_fresh_optimizer_is_named_and_has_no_state(keys, ckpt):
    ((group,),) = [optimizer["groups"] for optimizer in explorer.info("net.pth")["optimizers"]]
    assert (group["params"], group["without_state"]) == (keys, 14)
    assert "empty state" in ckpt("info", "net.pth").out


def tensors():
    rng = np.random.default_rng(0)
    kinds = ("float64", "float32", "float16", "int64", "int8", "uint8", "bool", "complex64")
    made = {kind: paddle.to_tensor((rng.normal(size=(7, 50)) * 50).astype(kind)) for kind in kinds}
    large = paddle.to_tensor(rng.normal(size=(400, 700)).astype("float32"))
    return made | {
        "bfloat16": large.astype("bfloat16"),
        "large": large,
        "turned": large.t(),
        "scalar": paddle.to_tensor(1.5),
    }


@pytest.fixture(params=[False, True], ids=["flat", "nested"])
def nested(request):
    return request.param


@pytest.fixture(params=[2, 3, 4])
def saved(request, nested):
    saved = tensors()
    paddle.save({"model": saved, "epoch": 3} if nested else saved, "in.anything", protocol=request.param)
    return saved


def test_what_paddle_saves_is_read(saved, nested):
    with explorer.open("in.anything") as checkpoint:
        assert checkpoint.format.name == "paddle"
        for key, tensor in saved.items():
            ours = checkpoint[f"model/{key}" if nested else key]
            assert ours.dtype.name == str(tensor.dtype).removeprefix("paddle.")
            assert ours.numpy().tobytes() == tensor.numpy().tobytes()


def test_what_paddle_saves_is_read_lazily(saved, nested):
    with explorer.open("in.anything") as checkpoint:
        large = checkpoint["model/large" if nested else "large"]
        assert type(large.storage.source).__name__ != "MemorySource"
        assert np.array_equal(
            large.read((slice(390, 395), slice(3, 9))), saved["large"].numpy()[390:395, 3:9]
        )


def test_what_paddle_saves_is_written_back(saved, nested):
    explorer.export("in.anything", "out.pdparams")
    loaded = paddle.load("out.pdparams")
    for key, tensor in (loaded["model"] if nested else loaded).items():
        assert (tensor.dtype, tensor.name) == (saved[key].dtype, saved[key].name)
        assert tensor.numpy().tobytes() == saved[key].numpy().tobytes()


def test_dense_tensor_is_matched_and_never_evaluated():
    owner = paddle.ones([2, 3])
    paddle.save({"inner": [owner.value().get_tensor()], "epoch": 1}, "in.pdparams")
    with explorer.open("in.pdparams") as checkpoint:
        assert checkpoint["inner/0"].numpy().tolist() == [[1] * 3] * 2


def test_parameter_cut_into_slices_is_whole_again():
    values = np.arange(600, dtype="float32")
    cut = {"w@@.0": values[:400], "w@@.1": values[400:], "StructuredToParameterName@@": {"w": "linear_0.w_0"}}
    cut["UnpackBigParamInfor@@"] = {"w": {"OriginShape": (20, 30), "slices": ["w@@.0", "w@@.1"]}}
    Path("in.pdparams").write_bytes(pickle.dumps(cut, 3))
    explorer.export("in.pdparams", "out.pdparams")
    assert np.array_equal(paddle.load("out.pdparams")["w"], paddle.load("in.pdparams")["w"])


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_pickle_keeps_long_text_and_bytes_as_values(protocol):
    saved = {
        "text": "é" * 20_000,
        "bytes": bytes(range(256)) * 99,
        "big": np.arange(99, dtype=">u2"),
        "n": [10**200],
    }
    Path("in.pkl").write_bytes(pickle.dumps(saved, protocol))
    with explorer.open("in.pkl") as checkpoint:
        assert [checkpoint[key] for key in ("text", "bytes", "n")] == [
            saved[key] for key in ("text", "bytes", "n")
        ]
        assert (checkpoint["big"].dtype.name, checkpoint["big"].numpy().tolist()) == (
            "uint16",
            list(range(99)),
        )


def test_a_pickle_that_calls_an_array_is_damaged():
    call = pickle.EMPTY_TUPLE + pickle.REDUCE + pickle.STOP
    Path("in.pdparams").write_bytes(pickle.dumps(np.ones(3), protocol=3).removesuffix(pickle.STOP) + call)
    with pytest.raises(explorer.CheckpointError, match="calls an array"):
        explorer.open("in.pdparams")
