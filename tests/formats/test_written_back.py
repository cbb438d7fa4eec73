"""What the commands make of nested files, pickled code, arrays and extra records."""

import gzip
import pickle
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import dill
import joblib
import numpy as np
import paddle
import pytest
import torch

import explorer
from explorer.core.errors import Refused
from tests.formats.makers import (
    Exportable,
    export_warnings,
    load_whole,
    local_model,
    save_exported,
    torch_bytes,
)
from tests.support import (
    Small,
    files_here,
)


def test_a_key_that_is_not_unicode_is_not_written_to_an_npz():
    torch.save({"\ud800": torch.ones(2)}, "a.pt")
    with pytest.raises(Refused, match="not valid Unicode"):
        export_warnings("a.pt", "a.npz")
    assert files_here() == ["a.pt"]


def test_weights_alone_are_not_written_as_a_pdopt():
    paddle.save(paddle.nn.Linear(2, 2).state_dict(), "a.pdparams")
    with pytest.raises(Refused, match="no optimizer"):
        export_warnings("a.pdparams", "a.pdopt")
    assert files_here() == ["a.pdparams"]


def test_a_models_step_count_is_not_cast():
    torch.save({"fc.weight": torch.ones(2, 2), "step": torch.tensor(3001.0)}, "a.pt")
    export_warnings("a.pt", "b.pt", weights_only=True, dtype="bfloat16")
    assert (load_whole("b.pt")["fc.weight"].dtype, load_whole("b.pt")["step"].item()) == (
        torch.bfloat16,
        3001,
    )


def test_float32_widens_whatever_the_target_cannot_hold():
    torch.save(
        {"model": {"a.weight": torch.ones(2, 2).bfloat16()}, "loss": torch.tensor(1.5).bfloat16()}, "a.pt"
    )
    explorer.export("a.pt", "b.npz", dtype="float32")
    assert np.load("b.npz")["loss"] == 1.5


def test_an_object_gets_its_arrays_back_as_arrays():
    joblib.dump({"w": np.ones(2), "scaler": SimpleNamespace(mean=np.ones(2))}, "in.joblib")
    explorer.export("in.joblib", "out.pt")
    loaded = torch.load("out.pt", weights_only=False)
    assert type(loaded["w"]) is torch.Tensor
    assert type(loaded["scaler"].mean) is np.ndarray


@pytest.mark.parametrize("tensor", [torch.ones(1), torch_bytes(torch.ones(1))], ids=["plain", "nested"])
def test_arrays_beside_torch_tensors_stay_arrays_in_any_pickle(tensor):
    joblib.dump({"w": tensor, "mean": np.ones(2)}, "in.joblib", compress=3)
    explorer.export("in.joblib", "out.pt")
    assert type(torch.load("out.pt", weights_only=False)["mean"]) is np.ndarray


def test_a_compressed_pickle_can_be_declared_paddles():
    Path("in.gz").write_bytes(gzip.compress(pickle.dumps({"w": np.ones(2, "u2")})))
    explorer.export("in.gz", "out.safetensors", from_layout="paddle")
    assert explorer.open("out.safetensors")["w"].dtype.name == "bfloat16"


def test_an_edit_carries_an_unread_nested_file_along():
    torch.save({"epoch": 1, "blob": (content := torch_bytes(Small())[:-30])}, "in.pt")
    explorer.edit("in.pt", "out.pt", set={"epoch": 2})
    assert torch.load("out.pt") == {"epoch": 2, "blob": content}


def test_verify_passes_nested_files_and_pickled_code():
    saved = {"blob": torch_bytes(Small().state_dict()), "model": local_model()}
    torch.save(saved | {"other": cloudpickle.dumps(1)}, "dill.pt", pickle_module=dill)
    torch.save(saved, "cloud.pt", pickle_module=cloudpickle)
    for name in ("dill.pt", "cloud.pt"):
        assert "stand-ins" in " ".join(explorer.export(name, f"out-{name}", verify=True).checks)


def test_nan_in_an_array_of_a_torch_file_is_found(ckpt):
    torch.save({"model": Small().state_dict(), "mean": np.array([1, np.nan])}, "in.pt")
    assert "mean holds 1 NaN" in ckpt("check", "in.pt").out


def test_an_exported_programs_constants_are_no_second_model():
    save_exported(Exportable(), "in.pt2")
    explorer.export("in.pt2", "out.pt", weights_only=True)
    assert torch.load("out.pt").keys() == Exportable().state_dict().keys()
