"""The rarer ways in which torch and Paddle save."""

import io
import pickle
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
import torch.distributed.checkpoint as distributed
from torch import nn

import explorer
from explorer.formats.pytorch import encoded
from tests.formats.test_pytorch import repack
from tests.support import Small, assert_same, raw_bytes, train

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_usable(path, expected):
    """It lists these tensors, and checks, diffs, exports and travels to another process."""
    with explorer.open(path) as checkpoint:
        sent = pickle.loads(pickle.dumps(checkpoint.tensors))
        assert {key: (one.shape, one.numpy().tobytes()) for key, one in sent} == {
            key: (tuple(one.shape), raw_bytes(torch.as_tensor(one))) for key, one in expected.items()
        }
    assert explorer.check(path).healthy
    assert explorer.diff(path, path).same
    out = "out.pdparams" if checkpoint.format.framework == "paddle" else "out.pt"
    explorer.export(path, out, force=True)
    assert explorer.diff(path, out).same


TWO_RANKS = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=int(sys.argv[1]), world_size=2)
mesh, whole = init_device_mesh("cpu", (2,)), torch.load("whole.pt")
for key, how in (("rows", Shard(0)), ("columns", Shard(1)), ("one_row", Shard(0)), ("copied", Replicate())):
    whole["model"][key] = distribute_tensor(whole["model"][key], mesh, [how])
dcp.save(whole, checkpoint_id="saved")
dcp.save(whole, checkpoint_id="apart", use_collectives=False)
dist.destroy_process_group()
"""


def test_a_save_from_two_ranks_is_put_together_again(ckpt, monkeypatch):
    model = {
        "rows": torch.randn(7, 3),
        "columns": torch.randn(4, 5, 2).bfloat16(),
        "one_row": torch.randn(1, 6),
        "copied": torch.arange(5),
        "scalar": torch.tensor(2.0),
    }
    whole = {"model": model, "epoch": 3, "history": [{"loss": 0.5}, {"loss": 0.25}]}
    torch.save(whole, "whole.pt")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    command = [sys.executable, "-c", TWO_RANKS]
    ranks = [subprocess.Popen([*command, rank, str(Path("meeting").absolute())]) for rank in "01"]
    assert [rank.wait(120) for rank in ranks] == [0, 0]

    assert_usable("saved", {f"model/{key}": value for key, value in model.items()})
    assert_same({key: torch.load("out.pt")["model"][key] for key in model}, model)
    for inside in ("saved/.metadata", "saved/__1_0.distcp", "apart"):
        assert explorer.diff(inside, "whole.pt").same
    assert "only a part of" in ckpt("info", "apart/__0.metadata", status=2).err
    Path("apart/__1.metadata").unlink()
    assert "lacks __1.metadata" in ckpt("info", "apart", status=2).err
    box = (slice(1, 3), slice(2, 4), slice(1, 2))
    assert explorer.open("saved")["model/columns"].read(box).tobytes() == raw_bytes(model["columns"][box])

    second = Path("saved/__1_0.distcp")
    content = second.read_bytes()
    second.write_bytes(content.replace(raw_bytes(model["rows"][4:]), bytes(36)))
    assert "checksum" in ckpt("export", "saved", "-o", "bad.pt", status=2).err
    assert "checksum" in ckpt("check", "saved", status=1).out
    second.write_bytes(content[:-9])
    assert "__1_0.distcp is cut short" in ckpt("info", "saved", status=2).err
    second.unlink()
    assert "lists: __1_0.distcp" in ckpt("info", "saved", status=2).err
    index = Path("saved/.metadata")
    index.write_bytes(index.read_bytes().replace(b"__1_0.distcp", b"../whole.pt "))
    assert "points outside its own folder" in ckpt("info", "saved", status=2).err
    index.unlink()
    assert "lacks .metadata" in ckpt("info", "saved", status=2).err


@pytest.mark.parametrize("flavour", list(distributed.filesystem.SerializationFormat))
def test_an_optimizer_from_a_distributed_save_loads_again(flavour):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    writer = distributed.FileSystemWriter("saved", serialization_format=flavour)
    distributed.save(saved, storage_writer=writer)
    explorer.export("saved", "out.pt")
    loaded = torch.load("out.pt")
    assert_same(loaded["model"], dict(saved["model"]))
    assert_same(loaded["optimizer"], saved["optimizer"])
    assert explorer.info("saved").optimizers[0]["groups"][0]["params"] == list(dict(model.named_parameters()))


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.small, self.out = nn.Embedding(9, 4), Small(), nn.Linear(3, 3, bias=False)
        self.register_buffer("kept", torch.ones(3))

    def forward(self, tokens):
        return self.out(self.small(self.embed(tokens)) * self.kept)


@pytest.mark.parametrize(
    "compiled", [torch.jit.script, lambda model: torch.jit.trace(model, torch.arange(4))]
)
def test_torchscript_gives_its_state_dict_and_its_layer_classes(compiled):
    model = Mixed().eval()
    compiled(model).save("script.pt")
    assert_usable("script.pt", model.state_dict())
    assert_same(dict(torch.load("out.pt")), dict(torch.jit.load("script.pt").state_dict()))
    report = explorer.export("script.pt", "net.pdparams")
    assert "TorchScript program" in report.plan.warnings[0]
    assert np.array_equal(paddle.load("net.pdparams")["out.weight"], model.out.weight.detach().t())


def test_a_frozen_program_shows_its_constants():
    layer = nn.Linear(3, 2).eval()
    torch.jit.freeze(torch.jit.script(layer)).save("frozen.pt")
    found = {tensor.numpy().tobytes() for _, tensor in explorer.open("frozen.pt").tensors}
    assert found == set(map(raw_bytes, layer.parameters()))


def tied_model():
    model = Mixed()
    model.again, model.loose = model.small, torch.ones(2)
    model.register_buffer("unsaved", torch.ones(1), persistent=False)
    model.register_module("absent", None)
    model.others = nn.ModuleDict({"rnn": nn.LSTM(2, 2), "list": nn.ParameterList([torch.ones(2)])})
    return nn.DataParallel(model)


@pytest.mark.parametrize(
    "make", [tied_model, lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 3)))]
)
@pytest.mark.parametrize("how", [{}, {"_use_new_zipfile_serialization": False, "pickle_protocol": 1}])
def test_clean_weights_of_a_pickled_model_equal_its_state_dict(make, how):
    model = make()
    torch.save(model, "model.pt", **how)
    explorer.export("model.pt", "out.pt", weights_only=True, strip_prefix=False)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


def test_a_quantized_model_keeps_its_weights_or_says_that_it_cannot():
    model = torch.ao.quantization.quantize_dynamic(Small(), {nn.Linear})
    torch.save(model.state_dict(), "weights.pt")
    explorer.export("weights.pt", "out.pt", weights_only=True)
    other = torch.ao.quantization.quantize_dynamic(Small(), {nn.Linear})
    other.load_state_dict(torch.load("out.pt"))
    assert torch.equal(other.head.weight(), model.head.weight())
    torch.save(model, "model.pt")
    with pytest.raises(explorer.Refused, match="only their own code"):
        explorer.export("model.pt", "bad.pt", weights_only=True)


def special_tensors():
    dense = torch.randn(4, 6) * (torch.rand(4, 6) > 0.5)
    scales, zeros = torch.rand(6) + 0.1, torch.arange(6)
    return {
        "coo": dense.to_sparse(),
        "parameter": nn.Parameter(dense.to_sparse()),
        "repeats": torch.sparse_coo_tensor([[2, 0, 2]], [[1, 2], [3, 4], [5, 6]], (3, 2)),
        "none": torch.zeros(2, 2).to_sparse(),
        "csr": dense.bfloat16().to_sparse_csr(),
        "csc": dense.to_sparse_csc(),
        "bsr": dense.to_sparse_bsr((2, 3)),
        "bsc": dense.to_sparse_bsc((2, 2)),
        "batched": torch.stack([dense, 2 * dense]).to_sparse_csr(),
        **{
            str(dtype): torch.quantize_per_tensor(dense, 0.125, 3, dtype).t()
            for dtype in (torch.qint8, torch.quint8, torch.qint32)
        },
        "channels": torch.quantize_per_channel(dense, scales, zeros, 1, torch.qint8),
    }


def plain(tensor):
    return (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).detach().double().numpy()


def test_sparse_and_quantized_tensors_read_as_their_values_and_are_written_as_they_came(ckpt):
    saved = special_tensors()
    torch.save(saved, "in.pt")
    with explorer.open("in.pt") as checkpoint:
        assert list(checkpoint) == list(saved)
        for key, tensor in pickle.loads(pickle.dumps(checkpoint.tensors)):
            assert tensor.dtype.name == str(saved[key].dtype).removeprefix("torch.")
            box = tuple(slice(1, length) for length in tensor.shape)
            assert np.allclose(tensor.numpy().astype(float), plain(saved[key]))
            assert np.allclose(tensor.read(box).astype(float), plain(saved[key])[box])
    assert "sparse bsr" in ckpt("info", "in.pt", "--stats", "--sha256").out
    ckpt("check", "in.pt")
    for options in (["--verify"], ["--weights-only", "--dtype", "float16"]):
        ckpt("export", "in.pt", "-o", "out.pt", "--force", *options)
        ckpt("diff", "in.pt", "out.pt")
        for key, tensor in torch.load("out.pt").items():
            assert (tensor.layout, tensor.dtype) == (saved[key].layout, saved[key].dtype)
            assert np.array_equal(plain(tensor), plain(saved[key]))
    for name, load in (("out.npz", np.load), ("out.pdparams", paddle.load)):
        assert "--dtype float32" in ckpt("export", "in.pt", "-o", name, status=2).err
        ckpt("export", "in.pt", "-o", name, "--dtype", "float32")
        assert all(np.allclose(load(name)[key], plain(tensor)) for key, tensor in saved.items())


def test_a_very_large_sparse_tensor_is_listed_by_its_parts():
    side = encoded.MAX_SPARSE_ELEMENTS
    for name, value in (("a.pt", 1.0), ("b.pt", 2.0)):
        torch.save({"graph": torch.sparse_coo_tensor([[5], [7]], [value], (side, side))}, name)
    assert len(explorer.info("a.pt", stats=True).tensors) == 2
    assert not explorer.diff("a.pt", "b.pt").same
    explorer.export("a.pt", "out.pt")
    assert torch.load("out.pt")["graph"]._indices().tolist() == [[5], [7]]


def test_meta_tensors_are_listed_and_flagged_but_never_given_values(ckpt):
    torch.save({"fc.weight": torch.empty(2, 3, device="meta"), "fc.bias": torch.ones(2)}, "meta.pt")
    torch.save({"fc.weight": torch.zeros(2, 3), "fc.bias": torch.ones(2)}, "zeros.pt")
    found = ckpt("info", "meta.pt", "--json", "--stats", "--sha256").json["tensors"][0]
    assert [found[key] for key in ("dtype", "shape", "device", "stats", "sha256")] == [
        *("float32", [2, 3], "meta", None, None)
    ]
    assert "no values: fc.weight" in ckpt("check", "meta.pt").out
    assert explorer.diff("meta.pt", "meta.pt").same
    assert not explorer.diff("meta.pt", "zeros.pt").same
    for name in ("out.safetensors", "out.pdparams"):
        assert "meta tensors" in ckpt("export", "meta.pt", "-o", name, "--dtype", "float32", status=2).err
    ckpt("export", "meta.pt", "-o", "out.pt", "--weights-only")
    assert torch.load("out.pt")["fc.weight"].is_meta


@pytest.mark.parametrize("protocol", range(6))
def test_tensors_are_read_at_every_protocol_from_torch_save_and_plain_pickle(protocol):
    saved = {"w": torch.randn(30, 40).t(), "p": nn.Parameter(torch.ones(2)), "h": torch.randn(900).bfloat16()}
    for zipped in (True, False):
        torch.save(saved, "in.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
        assert_usable("in.pt", saved)
    Path("in.pkl").write_bytes(pickle.dumps(saved, protocol))
    assert_usable("in.pkl", saved)
    assert_same(torch.load("out.pt"), saved)
    assert "could run commands" not in str(explorer.check("in.pkl"))
    if protocol > 1:  # the values stay on disk
        assert len(pickle.dumps(explorer.open("in.pkl")["w"])) < 1500


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_are_read_at_every_protocol(protocol):
    saved = {"a": np.random.rand(30, 40), "b": np.asfortranarray(np.random.rand(30, 40)), "c": np.ones(999)}
    saved["c"].flags.writeable = False
    Path("in.pkl").write_bytes(pickle.dumps(saved, protocol))
    assert_usable("in.pkl", saved)
    explorer.export("in.pkl", "out.pdparams")
    assert all(np.array_equal(value, saved[key]) for key, value in paddle.load("out.pdparams").items())
    if protocol > 1:
        assert all(len(pickle.dumps(tensor)) < 1500 for _, tensor in explorer.open("in.pkl").tensors)


def write_tar(path, members):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def write_torch_tar(path):
    """As torch 0.1 did. The second tensor is a transposed view of a view of the storage."""

    def pickled(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    storages = pickled(1, (10, "cpu", torch.FloatStorage)) + struct.pack("<q8f", 8, *range(8))
    tensors = pickled(2, (20, 10, torch.FloatTensor)) + struct.pack("<4q", 1, 8, 1, 0)
    tensors += pickled((21, 11, torch.FloatTensor)) + struct.pack("<6q", 2, 2, 2, 1, 2, 1)
    root = b"\x80\x02}(U\x01aU\x0220QU\x01bU\x0221Qu."
    members = {"storages": storages + pickled([(11, 10, 2, 6)]), "tensors": tensors, "pickle": root}
    write_tar(path, {"sys_info": pickled({}), **members})


def test_the_first_tar_format_reads_as_torch_reads_it():
    write_torch_tar("old.pth")
    assert_usable("old.pth", torch.load("old.pth", weights_only=False))


def test_a_parameter_from_before_0_4_reads_as_torch_reads_it():
    class Early:
        def __reduce__(self):
            return nn.Parameter, (), (torch.arange(3.0), None, None, True, False)

    torch.save({"w": Early()}, "old.pth", _use_new_zipfile_serialization=False)
    assert_usable("old.pth", torch.load("old.pth", weights_only=False))


def test_big_endian_numbers_are_swapped_at_the_width_of_their_type():
    saved = {"wide": torch.tensor([1, 2], dtype=torch.uint32), "waves": torch.randn(2, dtype=torch.complex64)}
    torch.save(saved, "in.pt")

    def big(name, data):
        swapped = np.frombuffer(data, "u4").byteswap().tobytes() if "/data/" in name else data
        return b"big" if name.endswith("byteorder") else swapped

    repack("in.pt", "big.pt", big)
    assert_usable("big.pt", saved)


@pytest.mark.parametrize(
    "rename", [lambda name: name[3:], "a/b/{}".format, lambda name: name.replace("/", "\\")]
)
def test_a_zip_that_was_unpacked_and_packed_again_opens(rename):
    saved = Small().state_dict()
    torch.save(saved, "in.pt")
    with zipfile.ZipFile("in.pt") as old, zipfile.ZipFile("new.zip", "w", zipfile.ZIP_DEFLATED) as new:
        new.mkdir("__MACOSX")
        new.comment = b"x" * 5000
        for name in sorted(old.namelist()):
            new.writestr(rename(name), old.read(name))
    assert_usable("new.zip", saved)


@pytest.mark.parametrize("kind", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, "tar"])
def test_an_archive_of_checkpoints_opens_as_one_tree(kind, ckpt):
    model = Small()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    torch.save(model.state_dict(), "a")
    torch.save(optimizer.state_dict(), "b", _use_new_zipfile_serialization=False)
    members = {
        "data": b"{}",
        "../policy.pth": Path("a").read_bytes(),
        "optimizer.pth": Path("b").read_bytes(),
    }
    if kind == "tar":
        write_tar("agent", members)
    else:
        with zipfile.ZipFile("agent", "w", kind) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    assert_usable("agent", {f"../policy.pth/{key}": value for key, value in model.state_dict().items()})
    assert "SGD at optimizer.pth" in ckpt("info", "agent").out
    ckpt("export", "agent", "-o", "weights.pt", "--weights-only")
    assert_same(torch.load("weights.pt"), model.state_dict())
    assert "Export it instead" in ckpt("edit", "agent", "-o", "x.zip", "--base-lr", "1", status=2).err
    Path("agent").write_bytes(Path("agent").read_bytes()[: len(members["../policy.pth"]) // 2])
    assert "cut short" in ckpt("info", "agent", status=2).err


def test_inference_parameters_take_their_names_from_the_program(ckpt):
    model = paddle.nn.Sequential(*(paddle.nn.Linear(n + 1, n + 2) for n in range(11)))
    paddle.jit.save(model, "saved/net", input_spec=[paddle.static.InputSpec([None, 1])])
    expected = {tensor.name: tensor.numpy() for tensor in model.parameters()}
    assert_usable("saved/net.pdiparams", expected)
    assert_usable("saved", expected)
    assert "Open the .pdiparams" in ckpt("info", "saved/net.json", status=2).err
    Path("alone.pdiparams").write_bytes(content := Path("saved/net.pdiparams").read_bytes())
    assert "are numbered" in ckpt("info", "alone.pdiparams").out
    for length in (len(content) - 1, content.rindex(bytes(16))):
        Path("saved/net.pdiparams").write_bytes(content[:length])
        assert "cut short" in ckpt("info", "saved/net.pdiparams", status=2).err


def test_a_folder_with_a_file_for_each_tensor_opens(ckpt):
    Path("saved/sub").mkdir(parents=True)
    kinds = ("float32", "float16", "int64", "bool", "uint8", "complex64", "bfloat16")
    saved = {f"fc_{n}.w_0": (9 * paddle.rand([2, n % 5 + 1])).astype(kinds[n % 7]) for n in range(70)}
    saved["sub/lod"] = paddle.ones([3, 1])
    saved["sub/lod"].value().get_tensor().set_lod([[0, 1, 3]])
    for name, tensor in saved.items():
        paddle.save(tensor.value().get_tensor(), f"saved/{name}", use_binary_format=True)
    assert_usable("saved", {name: tensor.numpy() for name, tensor in saved.items()})
    assert list(explorer.open("saved/fc_3.w_0")) == ["fc_3.w_0"]
    assert explorer.open("saved")["fc_6.w_0"].dtype.name == "bfloat16"
    Path("saved/fc_9.w_0").write_bytes(b"")
    assert "fc_9.w_0 in saved is empty" in ckpt("info", "saved", status=2).err
