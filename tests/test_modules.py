import json
import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
import torch

import explorer
from explorer.core.resources import resource

MODULES = [
    module.name
    for module in pkgutil.walk_packages(explorer.__path__, "explorer.")
    if module.name != "explorer.__main__"
]


def test_every_module_imports_and_says_what_it_is_for():
    assert [name for name in MODULES if not import_module(name).__doc__] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_statistics_of_the_usual_floats_do_not_wait_for_numpy(dtype):
    weight = torch.randn(300, 300).to(dtype)
    torch.save({"weight": weight, "norm": weight[0] / 1000 + 1, "step": torch.tensor(3.0)}, "in.pt")
    script = "from explorer.cli.launch import main; main()"
    arguments = [sys.executable, "-X", "importtime", "-c", script, "info", "in.pt", "--stats", "--json"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == explorer.info("in.pt", stats=True)
    assert ("numpy.linalg" in done.stderr) == (dtype == torch.float64)


@pytest.mark.parametrize("command", ["info", "check"])
def test_the_command_line_loads_neither_qt_nor_a_framework(command):
    script = (
        "import sys; from explorer.cli.main import run; run(sys.argv[1:]);"
        "sys.exit(str({'PySide6', 'torch', 'paddle'} & set(sys.modules)))"
    )
    arguments = [sys.executable, "-c", script, command, resource("samples/epoch_2.pth")]
    assert subprocess.run(arguments, capture_output=True, text=True).stderr.strip() == "set()"
