"""gzip, torch.export and torch.package, and the account of every part of a file."""

import gc
import gzip
import io
import json
import pickle
import random
import tarfile
import tracemalloc
import weakref
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
import safetensors.torch
import torch
from torch import nn

import explorer
from explorer.core.source import MemorySource
from explorer.formats.containers import sequences
from explorer.formats.nesting import context
from explorer.formats.zip.inflate import GZIP, Inflated
from tests.formats.makers import (
    Exportable,
    as_lists,
    listed,
    records_of,
    save_exported,
    save_package,
    side_data,
    torch_bytes,
    unread,
    write_zip,
)
from tests.support import Small, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:TypedStorage", "ignore:.*torch.jit")

WEIGHTS = Small().state_dict()
DUMPS = {
    "zip": torch_bytes,
    "legacy": lambda saved: torch_bytes(saved, _use_new_zipfile_serialization=False),
    "pickle": pickle.dumps,
    "safetensors": safetensors.torch.save,
}


def tar_bytes(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def write_gzip(content):
    Path("in.gz").write_bytes(packed := gzip.compress(content, 1))
    return packed


@pytest.mark.parametrize("kind", DUMPS)
def test_a_compressed_checkpoint_gives_clean_weights(kind):
    write_gzip(DUMPS[kind](WEIGHTS))
    explorer.export("in.gz", "out.pt", weights_only=True)
    assert as_lists(torch.load("out.pt")) == as_lists(WEIGHTS)


def test_a_compressed_tar_opens_as_nemo_saves_it():
    write_gzip(tar_bytes({"./model_config.yaml": b"a: 1", "./model_weights.ckpt": torch_bytes(WEIGHTS)}))
    assert listed("in.gz") == as_lists(WEIGHTS, "model_weights.ckpt/")
    assert side_data("in.gz") == ["model_config.yaml"]


def test_a_compressed_paddle_file_keeps_its_bfloat16():
    paddle.save({"w": paddle.ones([2]).astype("bfloat16")}, "in.pdparams")
    write_gzip(Path("in.pdparams").read_bytes())
    assert explorer.open("in.gz")["w"].dtype.name == "bfloat16"


def test_several_gzip_streams_are_one_file():
    content = torch_bytes(WEIGHTS)
    Path("in.gz").write_bytes(b"".join(map(gzip.compress, (content[:999], b"", content[999:]))) + bytes(99))
    assert listed("in.gz") == as_lists(WEIGHTS)


def test_a_stream_reads_right_in_any_order(monkeypatch):
    monkeypatch.setattr("explorer.formats.zip.inflate._MIN_MARK_SPACING", 1000)
    monkeypatch.setattr("explorer.formats.zip.inflate.CHUNK_BYTES", 1000)
    rng = random.Random(0)
    content = bytes(rng.choices(b"abcd", k=600_000))
    stream = Inflated(MemorySource(gzip.compress(content, 1)), 0, "It", GZIP)
    stream.measure(1 << 30)
    for start in rng.sample(range(590_000), 200):
        length = rng.randrange(10_000)
        assert stream.read(start, length) == content[start : start + length]


@pytest.mark.parametrize("kind", DUMPS)
@pytest.mark.parametrize("lost", [1, 8, 200])
def test_a_cut_gzip_is_called_cut(kind, lost):
    Path("in.gz").write_bytes(write_gzip(DUMPS[kind](WEIGHTS))[:-lost])
    with pytest.raises(explorer.Unreadable, match="cut short"):
        explorer.open("in.gz")


def test_a_cut_gzip_is_salvaged():
    saved = {"first": torch.ones(9), "second": torch.rand(9999)}
    Path("in.gz").write_bytes(write_gzip(torch_bytes(saved))[:-9999])
    assert explorer.open("in.gz", salvage=True).lost == ("second",)


def test_a_changed_bit_in_a_gzip_is_noticed():
    packed = bytearray(gzip.compress(safetensors.torch.save({"w": torch.ones(999)}), 0))
    packed[-99] ^= 1
    Path("in.gz").write_bytes(packed)
    with pytest.raises(explorer.Unreadable, match="is damaged"):
        explorer.check("in.gz")


def test_edits_are_not_saved_under_a_gzip_name(ckpt):
    write_gzip(torch_bytes({"epoch": 1}))
    assert "Export it" in ckpt("edit", "in.gz", "-o", "out.gz", "--set", "epoch=2", status=2).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a log", "what it holds is not a PyTorch"),
        (gzip.compress(pickle.dumps({})), "compressed twice"),
        (b"\x80\x02" + b"N0" * 9 + b"K\0" * 9_000_000 + b".", "index is compressed"),
    ],
    ids=["text", "twice", "index"],
)
def test_a_gzip_that_is_not_read_is_named(content, cause):
    write_gzip(content)
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open("in.gz")


def test_a_gzip_that_unpacks_beyond_reason_is_refused(monkeypatch):
    monkeypatch.setattr(context, "SMALL_UNPACKED_BYTES", 1000)
    Path("in.gz").write_bytes(gzip.compress(torch_bytes(torch.zeros(999_999))))
    with pytest.raises(explorer.Unreadable, match="past a limit: it unpacks"):
        explorer.open("in.gz")


def test_a_gzip_is_never_held_whole():
    write_gzip(torch_bytes({"w": torch.ones(10_000_000)}))
    tracemalloc.start()
    explorer.export("in.gz", "out.pt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000_000


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.pt2"
    save_exported(model := Exportable(), path, extra_files={"notes.txt": "hello"})
    return path, model


def test_an_exported_program_lists_its_weights_and_constants(exported):
    path, model = exported
    assert listed(path) == as_lists(model.state_dict(), "state_dict/") | {"constants/cache": [0, 1, 2, 3]}


def test_clean_weights_of_an_exported_program_load_strictly(exported):
    path, model = exported
    explorer.export(path, "out.pt", weights_only=True, pick="state_dict")
    (fresh := Exportable()).load_state_dict(torch.load("out.pt"))
    assert_same(fresh.state_dict(), model.state_dict())


def test_the_rest_of_an_exported_program_is_side_data(exported):
    assert side_data(exported[0]) == ["data/sample_inputs/model.pt", "extra/notes.txt", "models/model.json"]
    assert unread(exported[0]) == {}


def test_an_exported_program_that_lacks_a_weight_is_damaged(exported):
    records = records_of(exported[0])
    write_zip("in.pt2", {name: data for name, data in records.items() if not name.endswith("weight_0")})
    with pytest.raises(explorer.Unreadable, match="weight_0 is missing"):
        explorer.open("in.pt2")


@pytest.mark.parametrize(
    "names",
    [
        (
            "serialized_exported_program.json",
            "serialized_state_dict.pt",
            "serialized_constants.pt",
            "version",
        ),
        ("a/models/model.json", "a/data/weights/model.pt", "a/data/constants/model.pt", "a/archive_format"),
    ],
    ids=["2.7", "2.8"],
)
def test_earlier_exported_programs_open(names):
    write_zip("in.pt2", dict(zip(names, ("{}", torch_bytes(WEIGHTS), torch_bytes({}), "8"), strict=True)))
    assert listed("in.pt2") == as_lists(WEIGHTS)


def test_clean_weights_of_a_package_load_strictly():
    save_package("in.pt", model := nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)))
    explorer.export("in.pt", "out.pt", weights_only=True)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


def test_a_packages_pickles_share_storages_and_its_text_is_side_data():
    save_package("in.pt")
    checkpoint = explorer.open("in.pt")
    assert (
        checkpoint["net/extra/first"].storage
        is checkpoint["net/model.pkl/_modules/0/_parameters/weight"].storage
    )
    assert side_data("in.pt") == ["config/notes.txt", ".data/extern_modules"]


def test_a_traced_model_in_a_package_gives_weights_but_is_not_written_whole():
    save_package("in.pt", model := torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 3))))
    explorer.export("in.pt", "weights.pt", weights_only=True)
    assert_same(dict(torch.load("weights.pt")), dict(model.state_dict()))
    with pytest.raises(explorer.Refused, match=r"only its torch\.package can build"):
        explorer.export("in.pt", "out.pt")


def npy_bytes(value):
    np.save(buffer := io.BytesIO(), value)
    return buffer.getvalue()


def test_saves_in_a_row_are_a_list():
    ones = torch.ones(1)
    saves = [
        pickle.dumps(np.zeros(1)),
        npy_bytes([2]),
        DUMPS["legacy"](ones),
        pickle.dumps(7),
        torch_bytes(3 * ones),
    ]
    Path("in.pkl").write_bytes(b"".join(saves))
    assert listed("in.pkl") == {"0": [0], "1": [2], "2": [1], "4": [3]}
    assert unread("in.pkl") == {}


def test_edits_are_not_saved_as_the_first_of_several_pickles(ckpt):
    Path("in.pkl").write_bytes(pickle.dumps({"epoch": 1}) * 2)
    assert "Export it" in ckpt("edit", "in.pkl", "-o", "out.pkl", "--set", "0/epoch=2", status=2).err


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (b"\n", {}),
        (b"raw weights", {"the rest of the file": False}),
        (pickle.dumps(np.ones(9))[:-9], {"the rest of the file": True}),
    ],
    ids=["padding", "unknown", "cut"],
)
@pytest.mark.parametrize("first", [pickle.dumps({}), npy_bytes([1]), DUMPS["legacy"](WEIGHTS)], ids=range(3))
def test_what_follows_a_save_is_accounted_for(first, rest, expected):
    Path("in.pkl").write_bytes(first + rest)
    assert unread("in.pkl") == expected


def test_saves_past_the_stated_number_are_named_as_unread(monkeypatch):
    monkeypatch.setattr(sequences, "MAX_SAVES", 2)
    Path("in.pkl").write_bytes(pickle.dumps({}) * 3)
    assert unread("in.pkl") == {"1/the rest of the file": False}


def test_the_extra_records_of_a_torch_file_are_accounted_for():
    more = {"archive/data/99": "1234", "archive/extra/config.json": "{}", "archive/other.pt": torch_bytes(1)}
    write_zip("in.pt", records_of(io.BytesIO(torch_bytes(WEIGHTS))) | more)
    assert unread("in.pt") == {"data/99": False, "other.pt": False}
    assert side_data("in.pt") == ["extra/config.json"]


@pytest.mark.parametrize("name", ["version", "data/0"])
def test_a_record_that_makes_torch_fail_is_needed(name):
    records = records_of(io.BytesIO(torch_bytes(WEIGHTS)))
    if name == "version":
        del records["archive/version"]
    else:
        records["archive/data/0"] += bytes(4)
    write_zip("in.pt", records)
    with pytest.raises(RuntimeError):
        torch.load("in.pt")
    assert unread("in.pt") == {name: True}


def test_a_zip_with_a_repeated_record_is_not_called_damaged():
    torch.save(WEIGHTS, "in.pt")
    with zipfile.ZipFile("in.pt", "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("in/version", "3")
    with pytest.raises(explorer.Unreadable, match="two records called"):
        explorer.open("in.pt")


def test_torchscripts_attributes_and_extra_files_are_side_data():
    torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save("in.pt", _extra_files={"config.txt": "a"})
    assert {"the TorchScript attributes", "extra/config.txt"} < set(side_data("in.pt"))
    assert unread("in.pt") == {}


def test_a_bundle_names_each_member_that_it_cannot_read():
    members = {
        "policy.pth": torch_bytes(WEIGHTS),
        "optimizer.pth": torch_bytes(WEIGHTS)[:-99],
        "empty.pt": b"",
        "model.onnx": b"graph",
        "log.txt.gz": gzip.compress(b"text"),
        "more.tar": tar_bytes({"a.pt": torch_bytes(1)}),
        "__MACOSX/._policy.pth": b"\0\5\26\7",
    }
    write_zip("in.zip", members)
    assert unread("in.zip") == {
        "optimizer.pth": True,
        "empty.pt": True,
        "model.onnx": False,
        "more.tar": False,
    }
    assert side_data("in.zip") == ["log.txt.gz"]


def test_the_metadata_of_a_bundles_member_is_side_data():
    write_zip("in.zip", {"a.safetensors": safetensors.torch.save(WEIGHTS, {"alpha": "8"})})
    (found,) = explorer.open("in.zip").side_data
    assert json.loads(found.content.read(0, found.content.size)) == {"alpha": "8"}


def test_a_changed_setting_in_a_bundle_fails_its_checksum():
    write_zip("in.zip", {"a.pt": torch_bytes(WEIGHTS), "args.pkl": pickle.dumps({"name": "before"})})
    Path("in.zip").write_bytes(Path("in.zip").read_bytes().replace(b"before", b"beyond"))
    with pytest.raises(explorer.Unreadable, match="checksum"):
        explorer.open("in.zip")


def test_a_dict_that_numpy_saved_is_read():
    np.save("in.npy", {"conv1": [np.ones(2), np.zeros(1)]})
    assert listed("in.npy") == {"conv1/0": [1, 1], "conv1/1": [0]}


def test_every_array_of_an_npz_is_accounted_for():
    ragged = np.array([np.ones(1), np.ones(2)], object)
    np.savez("in.npz", ragged=ragged, names=["a"], fields=np.zeros(2, [("x", "f4")]))
    assert listed("in.npz") == {"ragged/0": [1], "ragged/1": [1, 1]}
    assert side_data("in.npz") == ["names/(values)"]
    assert unread("in.npz") == {"fields/(values)": False}


def test_an_edit_does_not_turn_an_array_of_objects_into_something_else(ckpt):
    np.savez("in.npz", a=np.ones(2), settings={"epoch": 1})
    ckpt("edit", "in.npz", "-o", "out.npz", "--set", "settings/epoch=2", status=2)
    assert not Path("out.npz").exists()


def test_the_program_beside_inference_parameters_is_accounted_for():
    paddle.jit.save(paddle.nn.Linear(2, 3), "net", input_spec=[paddle.static.InputSpec([1, 2])])
    assert side_data("net.pdiparams") == ["the .json program"]
    Path("net.json").write_bytes(Path("net.json").read_bytes()[:99])
    assert unread("net.pdiparams") == {"the .json program": True}


def test_reading_a_sparse_tensor_does_not_keep_it_alive():
    torch.save(torch.eye(3).to_sparse(), "in.pt")
    with explorer.open("in.pt") as checkpoint:
        checkpoint.root.numpy()
        tensor = weakref.ref(checkpoint.root)
    del checkpoint
    gc.collect()
    assert tensor() is None
