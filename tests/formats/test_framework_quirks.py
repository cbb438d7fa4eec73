"""Files that torch, Paddle, NumPy and safetensors really write, and that are easy to misread."""

import pickle
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import paddle
import pytest
import safetensors
import torch
import torch.distributed.checkpoint as distributed
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.testing._internal.two_tensor import TwoTensor

import explorer
from explorer.core.errors import Refused, Unreadable
from explorer.core.source import Slice
from tests.support import files_here, train

pytestmark = pytest.mark.filterwarnings("ignore")


def export(source, out, **options):
    """The warnings, as one text."""
    return " ".join(explorer.export(source, out, force=True, **options).plan.warnings)


def dump(value, name, protocol=4):
    Path(name).write_bytes(pickle.dumps(value, protocol))


def load(name):
    return torch.load(name, weights_only=False)


class Call:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def test_short_arrays_and_scalars_from_python_2_are_written_back_as_bytes():
    dtype = b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    data = b"U\x04" + np.float32(0.93).tobytes()
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01\x85"
    scalar = b"cnumpy.core.multiarray\nscalar\n" + dtype + data + b"\x86R"
    Path("a.pdparams").write_bytes(
        b"\x80\x02}(U\x01w" + array + dtype + b"\x89" + data + b"tbU\x01s" + scalar + b"u."
    )
    export("a.pdparams", "b.pdparams")
    loaded = paddle.load("b.pdparams")
    assert loaded["w"].numpy()[0] == loaded["s"] == np.float32(0.93)


def test_bfloat16_in_a_paddle_file_of_any_name():
    paddle.save({"w": paddle.full([2], 1.5).astype("bfloat16")}, "a.pdparams")
    export("a.pdparams", "a.safetensors")
    export("a.safetensors", "ours.pkl", to="paddle")
    with explorer.open("ours.pkl") as ours:
        assert (ours.format.name, ours["w"].dtype.name) == ("paddle", "bfloat16")
    assert paddle.load("ours.pkl")["w"].dtype == paddle.bfloat16
    paddle.save(paddle.load("a.pdparams", return_numpy=True), "theirs.bin")
    assert "--from-layout paddle" in export("theirs.bin", "b.safetensors")
    assert not export("theirs.bin", "b.safetensors", from_layout="paddle")
    assert explorer.diff("a.safetensors", "b.safetensors").same


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_unsigned_arrays_of_a_plain_pickle_are_not_given_to_paddle(dtype):
    dump({"a": np.array([1, 40000], dtype)}, "a.pkl")
    with pytest.raises(Refused, match=rf"cannot hold a \({dtype}\)"):
        export("a.pkl", "a.pdparams")


def test_paddles_tensors_survive_being_saved_again_as_plain_tuples():
    weight = paddle.ones([2]).astype("bfloat16")
    paddle.save({"model": {"fc.weight": weight}, "epoch": 1}, "a.pdparams")
    dump(pickle.loads(Path("a.pdparams").read_bytes()), "b.pdparams")
    assert explorer.diff("a.pdparams", "b.pdparams").same
    export("b.pdparams", "c.pdparams")
    assert paddle.load("c.pdparams")["model"]["fc.weight"].name == weight.name


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 3, 1)])
def test_protocol_5_arrays_with_permuted_axes(axes):
    array = np.random.default_rng(0).random((3, 4, 5, 6)[: len(axes)]).transpose(axes)
    dump({"a": array}, "a.pkl", 5)
    with explorer.open("a.pkl") as checkpoint:
        assert np.array_equal(checkpoint["a"].numpy(), array)
        assert isinstance(checkpoint["a"].storage.source, Slice)


@pytest.mark.parametrize("protocol", [4, 5])
def test_arrays_beside_torch_tensors_stay_arrays(protocol):
    state = np.random.RandomState(0).get_state()
    dump({"w": torch.ones(2), "rng": state}, "a.pkl", protocol)
    export("a.pkl", "a.pt")
    keys = load("a.pt")["rng"][1]
    assert type(keys) is np.ndarray
    assert np.array_equal(keys, state[1])


def test_milestones_and_quantized_tensors_in_a_distributed_folder():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 2, 4], 0.5)
    quantized = torch.quantize_per_tensor(torch.randn(3), 0.1, 0, torch.qint8)
    distributed.save({"scheduler": scheduler.state_dict(), "q": quantized}, checkpoint_id="d", no_dist=True)
    export("d", "a.pt")
    loaded = torch.load("a.pt")
    scheduler.load_state_dict(loaded["scheduler"])
    train(model, optimizer, 5, scheduler)
    assert (scheduler.milestones, scheduler.get_last_lr()) == (Counter([2, 2, 4]), [0.125])
    assert torch.equal(loaded["q"], quantized)


def test_pieces_saved_for_hugging_face_are_called_pieces():
    writer = distributed.HuggingFaceStorageWriter("d", save_distributed=True)
    distributed.save({"a": torch.ones(2)}, storage_writer=writer, no_dist=True)
    with pytest.raises(Unreadable, match="each rank's pieces"):
        explorer.open("d")
    with pytest.raises(Refused, match="that rank's piece"):
        export(next(Path("d").glob("*.safetensors")), "a.pt")


def test_paddles_distributed_folder_is_named():
    paddle.distributed.save_state_dict(paddle.nn.Linear(2, 2).state_dict(), "d")
    for path in ("d", *Path("d").iterdir()):
        with pytest.raises(Unreadable, match=r"paddle\.distributed\.save_state_dict"):
            explorer.open(path)


def _load_type(name):
    return {"set": set}[name]


def test_clean_weights_of_a_wrapped_model_saved_as_dill_does():
    layer = nn.Linear(2, 2)
    layer.register_buffer("cache", torch.ones(2), persistent=False)
    model = nn.Sequential(checkpoint_wrapper(layer))
    keys = list(model.state_dict())
    maker = type("Maker", (Call,), {"__call__": None})(_load_type, "set")
    layer._non_persistent_buffers_set = Call(maker, ["cache"])
    torch.save(model, "a.pt")
    assert not export("a.pt", "b.pt", weights_only=True)
    assert list(load("b.pt")) == keys == list(load("a.pt").state_dict())


def test_hooks_lazy_layers_and_frozen_programs_are_warned_of():
    torch.save(nn.Sequential(nn.utils.spectral_norm(nn.Linear(2, 2)), nn.LazyLinear(2)), "a.pt")
    warnings = export("a.pt", "b.pt", weights_only=True)
    assert "hooks of 0 were not run" in warnings
    assert "1.weight" in warnings
    torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval())).save("frozen.pt")
    assert "program's constants" in export("frozen.pt", "b.pt", weights_only=True)


def test_tensors_attached_to_tensors_are_compared_and_named():
    for name, value in (("a.pt", 1.0), ("b.pt", 2.0)):
        weight = nn.Parameter(torch.ones(2))
        weight.main_param = torch.full((2,), value)
        torch.save({"w": weight}, name)
    assert not explorer.diff("a.pt", "b.pt").same
    assert not export("a.pt", "c.pt")
    assert explorer.diff("a.pt", "c.pt").same
    assert "main_param" in export("a.pt", "c.safetensors")
    assert "main_param" in export("a.pt", "c.pt", weights_only=True)


def test_sparse_and_meta_tensors_with_attributes_are_tensors():
    sparse = torch.eye(2).to_sparse()
    sparse.tag = 1
    torch.save({"s": sparse, "m": nn.Buffer(torch.ones(2, device="meta"))}, "a.pt")
    with explorer.open("a.pt") as checkpoint:
        assert list(checkpoint) == ["s", "m"]
    export("a.pt", "b.pt")
    loaded = load("b.pt")
    assert loaded["s"].tag == 1
    assert torch.equal(loaded["s"].to_dense(), torch.eye(2))
    assert loaded["m"].is_meta
    assert isinstance(loaded["m"], nn.Buffer)


def test_a_wrapper_subclass_is_exported_for_the_cpu():
    rebuild, (inner, kind, args, state) = TwoTensor(torch.ones(2), torch.ones(2)).__reduce_ex__(2)
    on_gpu = (*args[:6], torch.device("cuda:0"), *args[7:])
    torch.save({"w": Call(rebuild, inner, kind, on_gpu, state)}, "a.pt")
    export("a.pt", "b.pt")
    assert load("b.pt")["w"].device.type == "cpu"


class Recurrent(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.rnn = paddle.nn.GRU(2, 2)

    def forward(self, x):
        return self.rnn(x)[0]


def test_an_exported_rnn_keeps_its_names_and_misses_a_lost_file():
    model, spec = Recurrent(), [paddle.static.InputSpec([1, 3, 2])]
    model.eval()
    paddle.jit.save(model, "whole/m", spec)
    paddle.jit.save(model, "apart/m", spec, separate_parameters=True)
    for folder in ("whole", "apart"):
        with explorer.open(folder) as checkpoint:
            assert all(
                np.array_equal(checkpoint[one.name].numpy(), one.numpy()) for one in model.parameters()
            )
    Path("apart", model.parameters()[0].name).unlink()
    with pytest.raises(Unreadable, match="lacks tensors"):
        explorer.open("apart")


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_unsigned_types_in_paddles_tensor_stream(dtype):
    from paddle.base.proto.framework_pb2 import VarType

    description = VarType.TensorDesc(
        data_type=VarType.Type.Value(dtype.upper()), dims=[1]
    ).SerializeToString()
    head = bytes(16) + struct.pack("<I", len(description)) + description
    Path("a.pdiparams").write_bytes(head + np.array([7], dtype).tobytes())
    with explorer.open("a.pdiparams") as checkpoint:
        assert (checkpoint["0"].dtype.name, checkpoint["0"].numpy().tolist()) == (dtype, [7])


@pytest.mark.parametrize(("dtype", "shape"), [("U8", [3]), ("F6_E2M3", [4]), ("F4", [2, 3])])
def test_what_safetensors_accepts_is_not_called_damaged(dtype, shape):
    header = f' {{"a":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,3]}}}}'.encode()
    Path("a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"123")
    assert safetensors.safe_open("a.safetensors", "np").keys() == ["a"]
    if dtype == "U8":
        assert explorer.check("a.safetensors").healthy
    else:
        with pytest.raises(Unreadable, match=f"holds a as {dtype}"):
            explorer.open("a.safetensors")


def test_outputs_that_would_be_unusable_are_refused():
    torch.save({"\ud800": torch.ones(2)}, "a.pt")
    with pytest.raises(Refused, match="not valid Unicode"):
        export("a.pt", "a.npz")
    paddle.save(paddle.nn.Linear(2, 2).state_dict(), "a.pdparams")
    with pytest.raises(Refused, match="no optimizer"):
        export("a.pdparams", "a.pdopt")
    assert files_here() == ["a.pdparams", "a.pt"]


def test_a_models_step_count_is_not_cast():
    torch.save({"fc.weight": torch.ones(2, 2), "step": torch.tensor(3001.0)}, "a.pt")
    export("a.pt", "b.pt", weights_only=True, dtype="bfloat16")
    assert (load("b.pt")["fc.weight"].dtype, load("b.pt")["step"].item()) == (torch.bfloat16, 3001)


def test_unsigned_arrays_beside_paddle_tensors_stay_what_they_are():
    ids = np.array([1, 40000], "u2")
    half = paddle.ones([2]).astype("bfloat16")
    paddle.save({"model": {"w": half}, "ids": ids, "seed": np.array([7], "u4")}, "a.pdparams")
    with explorer.open("a.pdparams") as opened:
        assert (opened["ids"].dtype.name, opened["model/w"].dtype.name) == ("uint16", "bfloat16")
    explorer.export("a.pdparams", "b.pdparams", drop=["model"])
    loaded = paddle.load("b.pdparams")
    assert (loaded["ids"].tolist(), loaded["seed"].tolist()) == ([1, 40000], [7])
    with explorer.open("b.pdparams") as opened:
        assert opened["ids"].dtype.name == "uint16"


def test_float32_widens_whatever_the_target_cannot_hold():
    torch.save(
        {"model": {"a.weight": torch.ones(2, 2).bfloat16()}, "loss": torch.tensor(1.5).bfloat16()}, "a.pt"
    )
    explorer.export("a.pt", "b.npz", dtype="float32")
    assert np.load("b.npz")["loss"] == 1.5


def test_a_large_protocol_5_array_stays_writable():
    torch.save({"w": torch.ones(2), "a": np.arange(100_000.0)}, "a.pt", pickle_protocol=5)
    explorer.export("a.pt", "b.pt")
    array = torch.load("b.pt", weights_only=False)["a"]
    assert array.flags.writeable
    assert array[-1] == 99_999
    assert explorer.diff("a.pt", "b.pt").same
