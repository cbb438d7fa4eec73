"""Paddle's streams of tensors: .pdiparams, and a file for each tensor."""

import shutil
import struct
from pathlib import Path

import numpy as np
import paddle
import pytest

import explorer
from explorer.core.errors import Unreadable
from tests.formats.makers import (
    assert_usable,
    side_data,
    unread,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def program():
    paddle.jit.save(paddle.nn.Linear(2, 3), "net", input_spec=[paddle.static.InputSpec([1, 2])])
    return Path("net.json")


def test_the_program_beside_inference_parameters_is_side_data(program):
    assert side_data("net.pdiparams") == ["the .json program"]


def test_a_cut_program_is_needed_and_unread(program):
    program.write_bytes(program.read_bytes()[:99])
    assert unread("net.pdiparams") == {"the .json program": True}


class Recurrent(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.rnn = paddle.nn.GRU(2, 2)

    def forward(self, x):
        return self.rnn(x)[0]


def save_rnn(**options):
    model = Recurrent()
    model.eval()
    paddle.jit.save(model, "saved/m", [paddle.static.InputSpec([1, 3, 2])], **options)
    return model


@pytest.mark.parametrize("apart", [False, True])
def test_an_exported_rnn_keeps_its_names(apart):
    model = save_rnn(separate_parameters=apart)
    with explorer.open("saved") as checkpoint:
        assert all(np.array_equal(checkpoint[one.name].numpy(), one.numpy()) for one in model.parameters())


def test_a_folder_that_lacks_a_tensor_of_its_program_is_refused():
    model = save_rnn(separate_parameters=True)
    Path("saved", model.parameters()[0].name).unlink()
    with pytest.raises(Unreadable, match="lacks tensors"):
        explorer.open("saved")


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


@pytest.fixture(scope="module")
def saved_for_inference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inference")
    model = paddle.nn.Sequential(*(paddle.nn.Linear(n + 1, n + 2) for n in range(11)))
    paddle.jit.save(model, str(folder / "net"), input_spec=[paddle.static.InputSpec([None, 1])])
    return folder, {tensor.name: tensor.numpy() for tensor in model.parameters()}


@pytest.fixture
def parameters(saved_for_inference):
    folder, parameters = saved_for_inference
    shutil.copytree(folder, "saved")
    return parameters


@pytest.mark.parametrize("path", ["saved/net.pdiparams", "saved"])
def test_inference_parameters_take_their_names_from_the_program(path, parameters):
    assert_usable(path, parameters)


def test_a_program_points_to_its_parameters(parameters, ckpt):
    assert "Open the .pdiparams" in ckpt("info", "saved/net.json", status=2).err


def test_parameters_without_their_program_are_numbered(parameters, ckpt):
    shutil.copy("saved/net.pdiparams", "alone.pdiparams")
    assert "are numbered" in ckpt("info", "alone.pdiparams").out


@pytest.mark.parametrize("between_tensors", [False, True])
def test_cut_inference_parameters_are_called_cut(between_tensors, parameters, ckpt):
    content = Path("saved/net.pdiparams").read_bytes()
    length = content.rindex(bytes(16)) if between_tensors else len(content) - 1
    Path("saved/net.pdiparams").write_bytes(content[:length])
    assert "cut short" in ckpt("info", "saved/net.pdiparams", status=2).err


@pytest.fixture
def tensor_files():
    Path("saved/sub").mkdir(parents=True)
    kinds = ("float32", "float16", "int64", "bool", "uint8", "complex64", "bfloat16")
    saved = {f"fc_{n}.w_0": (9 * paddle.rand([2, n % 5 + 1])).astype(kinds[n % 7]) for n in range(70)}
    saved["sub/lod"] = paddle.ones([3, 1])
    saved["sub/lod"].value().get_tensor().set_lod([[0, 1, 3]])
    for name, tensor in saved.items():
        paddle.save(tensor.value().get_tensor(), f"saved/{name}", use_binary_format=True)
    return saved


def test_a_folder_with_a_file_for_each_tensor_opens(tensor_files):
    assert_usable("saved", {name: tensor.numpy() for name, tensor in tensor_files.items()})
    assert explorer.open("saved")["fc_6.w_0"].dtype.name == "bfloat16"


def test_one_tensors_file_opens_under_its_own_name(tensor_files):
    assert list(explorer.open("saved/fc_3.w_0")) == ["fc_3.w_0"]


def test_an_empty_file_among_the_tensors_is_named(tensor_files, ckpt):
    Path("saved/fc_9.w_0").write_bytes(b"")
    assert "fc_9.w_0 in saved is empty" in ckpt("info", "saved", status=2).err
