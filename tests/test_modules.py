import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

import explorer
from explorer.core.resources import resource

MODULES = [
    module.name
    for module in pkgutil.walk_packages(explorer.__path__, "explorer.")
    if module.name != "explorer.__main__"
]


def test_every_module_imports_and_says_what_it_is_for():
    assert [name for name in MODULES if not import_module(name).__doc__] == []


@pytest.mark.parametrize("command", ["info", "check"])
def test_the_command_line_loads_neither_qt_nor_a_framework(command):
    script = (
        "import sys; from explorer.cli.main import run; run(sys.argv[1:]);"
        "sys.exit(str({'PySide6', 'torch', 'paddle'} & set(sys.modules)))"
    )
    arguments = [sys.executable, "-c", script, command, resource("samples/epoch_2.pth")]
    assert subprocess.run(arguments, capture_output=True, text=True).stderr.strip() == "set()"
