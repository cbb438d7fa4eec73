"""dill and cloudpickle, and the corners of pickle itself."""

import collections
import copyreg
import io
import pickle
from pathlib import Path

import cloudpickle
import dill
import numpy as np
import pytest
import torch
from torch import nn

import explorer
from tests.formats.makers import (
    Member,
    listed,
    load_with_dill,
    local_model,
)
from tests.support import (
    assert_same,
    files_here,
)

BY_VALUE = {
    "torch with dill": lambda saved: torch.save(saved, "in.pt", pickle_module=dill),
    "torch with cloudpickle": lambda saved: torch.save(saved, "in.pt", pickle_module=cloudpickle),
    "dill": lambda saved: Path("in.pt").write_bytes(dill.dumps(saved)),
    "cloudpickle": lambda saved: Path("in.pt").write_bytes(cloudpickle.dumps(saved)),
}


by_value = pytest.mark.parametrize("save", BY_VALUE.values(), ids=BY_VALUE)


@by_value
def test_a_model_of_local_classes_gives_its_state_dict(save):
    save(model := local_model())
    explorer.export("in.pt", "out.pt", weights_only=True)
    assert_same(dict(torch.load("out.pt")), dict(model.state_dict()))


@by_value
def test_a_model_of_local_classes_is_written_back_with_its_closures(save):
    save({"model": (model := local_model())})
    explorer.export("in.pt", "out.pt")
    assert torch.equal(load_with_dill("out.pt")["model"](torch.ones(3)), model(torch.ones(3)))


@by_value
def test_code_that_is_written_back_compares_as_the_same(save):
    save({"model": local_model()})
    explorer.export("in.pt", "out.pt")
    assert explorer.diff("in.pt", "out.pt").same


@by_value
def test_pickled_code_is_warned_of_and_is_no_error(save, ckpt):
    save(local_model())
    assert "could run commands" in ckpt("check", "in.pt").out


@by_value
def test_a_tensor_in_a_closure_is_listed(save):
    hidden = torch.tensor([7.0])
    save({"function": lambda: hidden})
    assert list(listed("in.pt").values()) == [[7.0]]


@by_value
def test_a_local_named_tuple_is_written_back(save):
    point = collections.namedtuple("Point", "x y")
    save({"point": point(torch.ones(1), 2)})
    explorer.export("in.pt", "out.pt")
    assert load_with_dill("out.pt")["point"].y == 2


@by_value
def test_clean_weights_are_refused_where_a_local_class_has_extra_state(save):
    class Stateful(nn.Linear):
        def get_extra_state(self):
            return 1

    save(Stateful(2, 2))
    with pytest.raises(explorer.Refused, match="Stateful"):
        explorer.export("in.pt", "out.pt", weights_only=True)


@pytest.mark.parametrize("module", [dill, cloudpickle])
def test_an_edit_keeps_a_lambda_working(module, ckpt):
    factor = 5
    Path("in.pkl").write_bytes(module.dumps({"epoch": 1, "schedule": lambda step: factor * step}))
    ckpt("edit", "in.pkl", "-o", "out.pkl", "--set", "epoch=2")
    assert dill.loads(Path("out.pkl").read_bytes())["schedule"](2) == 10


def test_a_class_that_dill_makes_from_itself_is_not_written_back_hollow():
    scope = {"__name__": "__main__"}
    exec("class Own:\n    def kind(self):\n        return Own", scope)
    Path("in.pkl").write_bytes(dill.dumps({"w": torch.ones(1), "own": scope["Own"]()}, recurse=True))
    with pytest.raises(explorer.Refused, match="refers to itself"):
        explorer.export("in.pkl", "out.pt")
    assert files_here() == ["in.pkl"]


@pytest.mark.parametrize("protocol", [2, 4])
def test_dills_arrays_stay_in_the_file(protocol):
    Path("in.pkl").write_bytes(dill.dumps({"a": np.arange(900.0)}, protocol))
    with explorer.open("in.pkl") as checkpoint:
        assert checkpoint["a"].numpy().tolist() == list(range(900))
        assert "Memory" not in type(checkpoint["a"].storage.source).__name__


def test_an_object_that_its_arguments_refer_to_is_written_back():
    owner = []
    owner.append(Member(owner))
    torch.save({"member": owner[0], "w": torch.ones(1)}, "in.pt")
    explorer.export("in.pt", "out.pt")
    member = load_with_dill("out.pt")["member"]
    assert member.owner[0] is member
    assert member.size == 4


def test_an_edit_keeps_the_names_that_protocol_2_spells_as_python_2_does(ckpt):
    saved = {"epoch": 1, "counts": collections.defaultdict(int), "steps": range(3), "error": KeyError}
    Path("in.pkl").write_bytes(pickle.dumps(saved, 2))
    ckpt("edit", "in.pkl", "-o", "out.pkl", "--set", "epoch=2")
    assert pickle.loads(Path("out.pkl").read_bytes()) == saved | {"epoch": 2}


def with_persistent_id():
    pickler = type(
        "Pickler", (pickle.Pickler,), {"persistent_id": lambda _, value: 0 if value is ... else None}
    )
    pickler(buffer := io.BytesIO()).dump([np.ones(99), ...])
    return buffer.getvalue()


def with_extension_code():
    copyreg.add_extension("collections", "deque", 240)
    try:
        return pickle.dumps(collections.deque())
    finally:
        copyreg.remove_extension("collections", "deque", 240)


@pytest.mark.parametrize(
    "make",
    [lambda: pickle.dumps(np.ones(9), 5, buffer_callback=[].append), with_persistent_id, with_extension_code],
    ids=["buffers", "persistent id", "extension"],
)
def test_a_pickle_with_data_elsewhere_is_not_called_damaged(make):
    Path("in.pkl").write_bytes(make())
    with pytest.raises(explorer.Unreadable, match="kept outside it"):
        explorer.open("in.pkl")


def test_a_small_garbled_pickle_is_not_called_cut():
    Path("in.pkl").write_bytes(b"\x80\x02]\xff" + bytes(40))
    with pytest.raises(explorer.Unreadable, match="damaged"):
        explorer.open("in.pkl")
