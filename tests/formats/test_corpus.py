"""Other people's files."""

import hashlib
import pickle
import shutil
import types

import pytest
import torch

import explorer
from explorer.core.tensor import Storage, Tensor
from tests.support import (
    CORPUS,
    corpus,
    needs_corpus,
    raw_bytes,
)

pytestmark = needs_corpus


every_main_file = pytest.mark.parametrize(
    "entry", corpus("torch-zip", "torch-legacy", "paddle", "safetensors", "npz", "pickle")
)


def identities(tensors):
    return sorted([tensor[key] for key in ("path", "dtype", "shape", "sha256")] for tensor in tensors)


@every_main_file
def test_file_opens_with_the_tensors_of_its_manifest(entry, ckpt):
    found = ckpt("info", CORPUS / entry["file"], "--json", "--sha256").json
    assert found["format"] == entry["format"]
    assert identities(found["tensors"]) == identities(entry["tensors"])


@every_main_file
def test_file_has_the_optimizer_groups_of_its_manifest(entry):
    groups = [
        (one["path"], [(group["lr"], group["weight_decay"], len(group["params"])) for group in one["groups"]])
        for one in explorer.info(CORPUS / entry["file"])["optimizers"]
        if one["framework"] == "torch"
    ]
    assert groups == [
        (one["path"], [tuple(group.values()) for group in one["groups"]]) for one in entry["optimizers"]
    ]


@every_main_file
def test_file_is_listed_in_full(entry, ckpt):
    listing = ckpt("info", CORPUS / entry["file"], "--stats", "--layers", "--explain").out
    assert entry["file"].rpartition("/")[2] in listing


RARER = corpus("other", "paddle-inference")


every_rarer_file = pytest.mark.parametrize("entry", [one for one in RARER if one.values[0]["tensors"]])


@pytest.mark.parametrize("entry", [one for one in RARER if not one.values[0]["tensors"]])
def test_a_file_without_tensors_is_named(entry, ckpt):
    cause = "Git LFS pointer" if "lfs-pointer" in entry["tags"] else "Paddle program"
    assert cause in ckpt("info", CORPUS / entry["file"], status=2).err


@every_rarer_file
def test_a_rarer_format_matches_its_manifest(entry, ckpt):
    found = ckpt("info", CORPUS / entry["file"], "--json", "--sha256").json
    assert identities(found["tensors"]) == identities(entry["tensors"])
    assert [one["path"] for one in found["optimizers"]] == [one["path"] for one in entry["optimizers"]]


@every_rarer_file
def test_a_rarer_format_exports_with_no_difference(entry, ckpt):
    out = "out.pdparams" if entry["format"] == "paddle-inference" else "out.pt"
    ckpt("export", CORPUS / entry["file"], "-o", out)
    ckpt("diff", CORPUS / entry["file"], out)


@every_rarer_file
def test_a_rarer_format_is_healthy(entry, ckpt):
    ckpt("check", CORPUS / entry["file"])


@pytest.mark.parametrize("beside", ["dyn_model.pdmodel", "dyn_model.pdiparams.info"])
def test_either_file_beside_them_names_inference_parameters(beside):
    for name in ("dyn_model.pdiparams", beside):
        shutil.copy(CORPUS / "pd-cnnvis" / name, name)
    assert explorer.diff("dyn_model.pdiparams", CORPUS / "pd-cnnvis/dyn_model.pdiparams").same


def test_clean_weights_of_an_inference_model_have_the_names_that_the_model_loads():
    explorer.export(CORPUS / "pd-cnnvis/dyn_model.pdiparams", "out.pt")
    assert torch.load("out.pt")["fc.0.weight"].shape == (120, 400)


class Inert:
    """Records all that a pickle does to an object, so that files compare without being run."""

    def __new__(cls, *args):
        self = object.__new__(cls)
        self.history = [cls.__name__, args]
        return self

    def __setstate__(self, state):
        self.history.append(state)

    def __setitem__(self, key, value):
        self.history.append((key, value))

    def extend(self, items):
        self.history += items


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        qualified = f"{module.replace('__builtin__', 'builtins')}.{name}"
        harmless = (
            "collections.OrderedDict",
            "_codecs.encode",
            "builtins.set",
            "torch.nn.parameter.Parameter",
        )
        if qualified in harmless or qualified.startswith(
            ("torch._utils._rebuild_tensor", "torch._utils._rebuild_parameter")
        ):
            return super().find_class(module, name)
        return type(qualified, (Inert,), {})


def outline(path, **options):
    """Everything in the file as real torch builds it, with sharing and cycles as back-references."""
    module = types.SimpleNamespace(
        __name__="inert",
        Unpickler=InertUnpickler,
        load=lambda file, **how: InertUnpickler(file, **how).load(),
    )
    seen, storages = {}, {}

    def visit(value):
        if isinstance(value, torch.Tensor):
            storage = storages.setdefault(value.untyped_storage()._cdata, len(storages))
            return (
                type(value),
                value.dtype,
                value.shape,
                value.stride(),
                value.requires_grad,
                storage,
                raw_bytes(value),
            )
        if isinstance(value, torch.storage.TypedStorage):
            return value.dtype, value.tolist()
        if isinstance(value, dict | list | Inert):
            if id(value) in seen:
                return "again", seen[id(value)]
            seen[id(value)] = len(seen)
        if isinstance(value, dict):
            return (
                type(value),
                [(visit(key), visit(item)) for key, item in value.items()],
                getattr(value, "_metadata", None),
            )
        if isinstance(value, list | tuple):
            return type(value), [visit(item) for item in value]
        if isinstance(value, Inert):
            return visit(value.history)
        return (
            value.__name__
            if isinstance(value, type)
            else sorted(map(repr, value))
            if isinstance(value, set)
            else repr(value)
        )

    root = torch.load(path, weights_only=False, pickle_module=module, **options)
    return visit(root)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", corpus("torch-zip", "torch-legacy"))
def test_torch_file_exports_for_cpu_with_nothing_lost(entry):
    source = CORPUS / entry["file"]
    explorer.export(source, "cpu.pth")
    assert outline("cpu.pth", mmap=True) == outline(source, map_location="cpu")
    if entry["default_loader_opens"]:
        torch.load("cpu.pth")
    with explorer.open("cpu.pth") as written:
        assert {
            value.device
            for _, value in written.tensors + written.index.storages
            if isinstance(value, Tensor | Storage)
        } <= {"cpu"}
        hashes = [hashlib.sha256(tensor.numpy().tobytes()).hexdigest() for _, tensor in written.tensors]
    assert sorted(hashes) == sorted(tensor["sha256"] for tensor in entry["tensors"])


@pytest.mark.parametrize(
    ("file", "other"),
    [
        ("cgcnn/band-gap.pth.tar", None),
        ("llama2xs/ckpt.pt", None),
        ("mmcv-mnist/epoch_5.pth", None),
        ("opennmt/test_model2.pt", None),
        ("pd-cnnvis/2.pdopt", None),
        ("pd-science/latest.pdopt", None),
        ("pd-science/model.pdparams", None),
        ("sb3-a2c/policy.optimizer.pth", None),
        ("flood/optimizer_state_epoch015.pt", "flood/model_epoch015.pt"),
        ("flood/optimizer_state_epoch025.pt", "flood/model_epoch025.pt"),
    ],
)
def test_every_parameter_gets_a_name_of_its_own(file, other):
    (optimizer,) = explorer.info(CORPUS / file, with_=other and CORPUS / other)["optimizers"]
    names = [name for group in optimizer["groups"] for name in group["params"]]
    assert names
    assert None not in names
    assert len(set(names)) == len(names)
