"""The archives of torch.export."""

import pytest
import torch

import explorer
from tests.formats.makers import (
    WEIGHTS,
    Exportable,
    as_lists,
    listed,
    records_of,
    save_exported,
    side_data,
    torch_bytes,
    unread,
    write_zip,
)
from tests.support import (
    assert_same,
)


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
