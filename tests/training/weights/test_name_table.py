"""Paddle's name table, as the rest of the program sees it."""

import paddle
import pytest

import explorer
from explorer.training.weights import name_table
from explorer.training.weights.discovery import state_dicts


@pytest.fixture
def layer():
    made = paddle.nn.Linear(2, 3)
    paddle.save(made.state_dict(), "x.pdparams")
    return made


def test_a_state_dict_gives_the_internal_names(layer):
    with explorer.open("x.pdparams") as checkpoint:
        (model,) = state_dicts(checkpoint)
        assert model.paddle_names == {"weight": layer.weight.name, "bias": layer.bias.name}


def test_a_walk_skips_the_table_and_nothing_else(layer):
    with explorer.open("x.pdparams") as checkpoint:
        assert [key for key in checkpoint.root if not name_table.is_name_table(key)] == ["weight", "bias"]


def test_a_change_to_the_table_reaches_its_holder():
    holder = {}
    name_table.set_name_table(holder, {"weight": "linear_0.w_0"})
    name_table.name_table_of(holder)["bias"] = "linear_0.b_0"
    assert list(name_table.name_table_of(holder)) == ["weight", "bias"]


def test_an_empty_table_still_counts_as_one():
    holder = {}
    name_table.set_name_table(holder, {})
    assert name_table.has_name_table(holder)


def test_removing_the_table_leaves_the_weights():
    holder = {"weight": 1}
    name_table.set_name_table(holder, {"weight": "linear_0.w_0"})
    name_table.remove_name_table(holder)
    assert holder == {"weight": 1}
