"""Every message can be translated, and nothing depends on its English words."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Formatter

import pytest

from explorer.cli.main import ckpt as commands
from explorer.core.resources import resource
from tests.support import PROJECT

SOURCE = PROJECT / "explorer"
# Three words in a row, or a capitalised word and another.
PROSE = re.compile(r"[A-Za-z]{2,}[,.:;]? [a-z]+[,.:;]? [a-z]{2,}|^[A-Z][a-z]+ [a-z]{2,}")
EXEMPT = "Not translated"


class Module:
    def __init__(self, path):
        self.name, source = path.relative_to(SOURCE).as_posix(), path.read_text()
        self._lines, self._nodes = source.split("\n"), list(ast.walk(ast.parse(source)))
        self.calls = [
            node
            for node in self._nodes
            if isinstance(node, ast.Call)
            and ast.unparse(node.func) in ("tr", "tr_count", "for_every_language")
        ]

    def strings(self):
        """Every literal but the docstrings and what is marked as not translated."""
        skipped = {node.value for node in self._nodes if isinstance(node, ast.Expr)}
        skipped |= {inner for node in self._nodes if self._is_exempt(node) for inner in ast.walk(node)}
        literals = (node for node in self._nodes if isinstance(node, ast.Constant))
        return [node for node in literals if isinstance(node.value, str) and node not in skipped]

    def _is_exempt(self, node):
        if isinstance(node, ast.FunctionDef) and EXEMPT in (ast.get_docstring(node) or ""):
            return True
        return isinstance(node, ast.stmt) and self._lines[node.lineno - 2].strip().startswith(f"# {EXEMPT}")


@pytest.fixture(scope="module")
def modules():
    return [Module(path) for path in sorted(SOURCE.rglob("*.py"))]


def texts_of(call):
    return call.args[: 2 if call.func.id == "tr_count" else 1]


def places(found):
    return [f"{module.name}:{node.lineno}" for module, node in found]


def test_gettext_can_find_every_message(modules):
    computed = (
        (module, text)
        for module in modules
        for call in module.calls
        for text in texts_of(call)
        if not isinstance(text, ast.Constant)
    )
    assert places(computed) == []


def fields_match(call):
    named = {field for text in texts_of(call) for _, field, _, _ in Formatter().parse(text.value)} - {None}
    given = {keyword.arg for keyword in call.keywords}
    if call.func.id == "tr_count":
        named, given = named | {"count"}, given | {"count"}
    # None stands for **fields.
    return None in given or named == given


def test_every_field_of_a_message_is_named_and_given(modules):
    assert places((one, call) for one in modules for call in one.calls if not fields_match(call)) == []


def test_no_prose_is_left_outside_a_message(modules):
    found = []
    for module in modules:
        translated = {text for call in module.calls for text in texts_of(call)}
        found += [
            (module, one) for one in module.strings() if one not in translated and PROSE.search(one.value)
        ]
    assert places(found) == []


def test_only_the_command_line_names_its_flags(modules):
    flags = {name for command in commands.commands.values() for one in command.params for name in one.opts}
    found = (
        (module, text)
        for module in modules
        if not module.name.startswith("cli/")
        for text in module.strings()
        if flags & set(re.findall(r"--[a-z][a-z\d-]+", text.value))
    )
    assert places(found) == []


# Runs commands with a catalogue that turns every letter outside the fields into another.
IN_ANOTHER_LANGUAGE = """
import gettext, json, re, sys

class Garbled(gettext.NullTranslations):
    def gettext(self, message):
        return re.sub(r"{[^}]*}|[A-Za-z]", lambda part: part[0] if len(part[0]) > 1 else "ж", message)

    def ngettext(self, singular, plural, count):
        return self.gettext(plural)

gettext.translation = lambda *arguments, **options: Garbled()
from explorer.cli.main import run
for command in sys.argv[1:]:
    run(command.split())
"""
COMMANDS = [
    "info epoch_2.pth",
    "check epoch_2.pth",
    "diff epoch_1.pth epoch_2.pth",
    "diff epoch_1.pth epoch_2.pdparams",
    "history . --drift",
    "edit epoch_2.pth -o out/edited.pth --lr-mult classifier=5",
    "export epoch_2.pth -o out/half.safetensors --weights-only --dtype float16",
    "export epoch_2.pth -o out/converted.pdparams",
    "export epoch_2.pdparams -o out/converted.pth --set lr=0.1",
]


def differences(english, other):
    """The pairs of values that differ. The two documents must have one structure."""
    if isinstance(english, dict):
        assert english.keys() == other.keys()
        return differences(list(english.values()), list(other.values()))
    if isinstance(english, list):
        return [pair for both in zip(english, other, strict=True) for pair in differences(*both)]
    return [] if english == other else [(english, other)]


def test_another_language_changes_the_sentences_and_nothing_else(ckpt):
    shutil.copytree(resource("samples"), ".", dirs_exist_ok=True)
    asked = [f"{command} --json" for command in COMMANDS]

    def outputs():
        written = {path.name: path.read_bytes() for path in Path("out").iterdir()}
        shutil.rmtree("out")
        return written

    Path("out").mkdir()
    english = [ckpt(*command.split(), status=command.startswith("diff")).json for command in asked]
    written = outputs()
    Path("out").mkdir()
    done = subprocess.run(
        [sys.executable, "-c", IN_ANOTHER_LANGUAGE, *asked], capture_output=True, check=True
    )
    changed = differences(english, [json.loads(line) for line in done.stdout.splitlines()])
    assert changed
    assert [was for was, now in changed if "ж" not in str(now)] == []
    assert outputs() == written
