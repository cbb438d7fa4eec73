"""An option is declared once, and every face has it."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import explorer
from explorer.cli.main import ckpt as commands
from explorer.core.options import options_of
from explorer.output.options import OPTIONS
from tests.support import PROJECT

ONLY_IN_A_TERMINAL = {"as_json", "explain", "settings", "out"}


@pytest.mark.parametrize("name", ["info", "check", "diff", "history", "edit", "export", "average"])
def test_each_flag_is_a_keyword_of_its_function(name):
    flags = {one.name for one in commands.commands[name].params if one.param_type_name == "option"}
    assert flags - ONLY_IN_A_TERMINAL == options_of(getattr(explorer, name)).keys()


def test_the_signature_of_export_names_every_choice_with_its_type():
    parameters = inspect.signature(explorer.export).parameters
    assert parameters.keys() >= {"source", "out", "keep_prefix", "progress", *OPTIONS}
    assert [name for name, one in parameters.items() if one.annotation is one.empty] == []
    assert [name for name, one in parameters.items() if one.kind is one.VAR_KEYWORD] == []


def test_a_type_checker_takes_right_calls_of_export_and_rejects_wrong_ones():
    Path("script.py").write_text(
        "from pathlib import Path\n"
        "import explorer\n"
        "explorer.export('a', out='b', drop=['x'], like=Path('c'), rename={'a': 'b'}, force=True).written\n"
        "explorer.export('a', 'b', weights_onyl=True)\n"
        "explorer.export('a', 'b', dtype=16)\n"
    )
    command = [sys.executable, "-m", "mypy", "--output", "json", Path("script.py").absolute()]
    printed = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True).stdout
    errors = [json.loads(line) for line in printed.splitlines()]
    assert [(one["line"], one["code"]) for one in errors if one["severity"] == "error"] == [
        (4, "call-arg"),
        (5, "arg-type"),
    ]


@pytest.fixture
def half_recipe():
    torch.save({"model": {"module.w": torch.ones(2)}, "epoch": 1}, "in.pth")
    Path("r.json").write_text('{"version": 1, "weights_only": true, "dtype": "float16"}')


def test_a_keyword_that_is_left_out_leaves_the_recipes_choice(half_recipe):
    explorer.export("in.pth", "out.pth", recipe="r.json", dtype=None)
    assert torch.load("out.pth")["w"].dtype == torch.float16


def test_a_keyword_outranks_the_recipe_even_with_its_default_value(half_recipe):
    explorer.export("in.pth", "out.pth", recipe="r.json", weights_only=False)
    assert torch.load("out.pth")["epoch"] == 1


def test_keep_prefix_is_the_opposite_of_strip_prefix(half_recipe):
    explorer.export("in.pth", "out.pth", weights_only=True, keep_prefix=True)
    assert list(torch.load("out.pth")) == ["module.w"]
