import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch

import explorer
from tests.support import lenet


def test_the_same_network_shows_its_14_keys_from_both_frameworks(ckpt):
    model = lenet(torch.nn)
    fresh = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    torch.save({"model": model.state_dict(), "optimizer": fresh.state_dict()}, "net.pth")
    paddle.save(lenet(paddle.nn).state_dict(), "net.pdparams")
    ours, theirs = explorer.info("net.pth"), explorer.info("net.pdparams")
    shapes = [
        {tensor["path"].removeprefix("model/"): tensor["shape"] for tensor in found["tensors"]}
        for found in (ours, theirs)
    ]
    assert list(shapes[0]) == list(shapes[1]) == list(model.state_dict())
    assert len(shapes[0]) == 14
    assert (shapes[0]["fc1.weight"], shapes[1]["fc1.weight"]) == ([120, 400], [400, 120])
    ((group,),) = [optimizer["groups"] for optimizer in ours["optimizers"]]
    assert (group["params"], group["without_state"]) == (list(shapes[0]), 14)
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


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("nested", [False, True])
def test_what_paddle_saves_is_read_lazily_and_written_back(protocol, nested):
    saved = tensors()
    paddle.save({"model": saved, "epoch": 3} if nested else saved, "in.anything", protocol=protocol)
    with explorer.open("in.anything") as checkpoint:
        assert checkpoint.format.name == "paddle"
        for key, tensor in saved.items():
            ours = checkpoint[f"model/{key}" if nested else key]
            assert (ours.dtype.name, ours.numpy().tobytes()) == (
                str(tensor.dtype).removeprefix("paddle."),
                tensor.numpy().tobytes(),
            )
        large = checkpoint["model/large" if nested else "large"]
        assert type(large.storage.source).__name__ != "MemorySource"
        assert np.array_equal(
            large.read((slice(390, 395), slice(3, 9))), saved["large"].numpy()[390:395, 3:9]
        )
    explorer.export("in.anything", "out.pdparams")
    loaded = paddle.load("out.pdparams")
    for key, tensor in (loaded["model"] if nested else loaded).items():
        assert (tensor.dtype, tensor.name, tensor.numpy().tobytes()) == (
            saved[key].dtype,
            saved[key].name,
            saved[key].numpy().tobytes(),
        )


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
