"""Every message is translated, and nothing depends on its English words."""

import ast
import gettext
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Formatter

import pytest

from explorer.cli.main import ckpt as commands
from explorer.cli.terminal import cell_count
from explorer.core.languages import ENGLISH, LANGUAGES, catalogue_of
from explorer.core.resources import resource
from tests.support import PROJECT

SOURCE = PROJECT / "explorer"
# Three words in a row, or a capitalised word and another.
PROSE = re.compile(r"[A-Za-z]{2,}[,.:;]? [a-z]+[,.:;]? [a-z]{2,}|^[A-Z][a-z]+ [a-z]{2,}")
EXEMPT = "Not translated"


class Module:
    def __init__(self, path):
        self.name, source = path.relative_to(PROJECT).as_posix(), path.read_text()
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
        if not module.name.startswith("explorer/cli/")
        for text in module.strings()
        if flags & set(re.findall(r"--[a-z][a-z\d-]+", text.value))
    )
    assert places(found) == []


def fields_of(message):
    return {field[1:] for field in Formatter().parse(message) if field[1] is not None}


def menu_key(label):
    return [letter.upper() for letter in re.findall(r"&(\w)", label.replace("&&", ""))]


@pytest.fixture(scope="module", params=sorted(LANGUAGES.keys() - {ENGLISH}))
def translations(request, modules):
    """By the forms of each message. None stands for a translation that is missing."""
    catalogue = catalogue_of(request.param)
    catalogue.add_fallback(Missing())
    installers = [Module(path) for path in (PROJECT / "packaging" / "installers").glob("*.py")]
    found = {
        tuple(text.value for text in texts_of(call)) for one in (*modules, *installers) for call in one.calls
    }
    return {
        forms: catalogue.ngettext(*forms, 2) if forms[1:] else catalogue.gettext(*forms) for forms in found
    }


class Missing(gettext.NullTranslations):
    def gettext(self, message):
        return None

    def ngettext(self, singular, plural, count):
        return None


def test_every_message_is_translated(translations):
    assert [forms[0] for forms, translation in translations.items() if translation is None] == []


def test_a_translation_has_the_fields_of_its_message(translations):
    translated = {forms: translation for forms, translation in translations.items() if translation}
    assert [one for forms, one in translated.items() if fields_of(one) != fields_of(" ".join(forms))] == []


def test_a_translation_has_the_menu_key_of_its_message(translations):
    assert [one for forms, one in translations.items() if one and menu_key(one) != menu_key(forms[0])] == []


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
@pytest.mark.parametrize("source", sorted(resource("translations").rglob("*.po")), ids=lambda path: path.stem)
def test_a_compiled_catalogue_is_up_to_date(source):
    subprocess.run(["msgfmt", "--no-hash", "--output-file", "fresh.mo", source], check=True)
    assert Path("fresh.mo").read_bytes() == source.with_suffix(".mo").read_bytes()


def in_chinese(*arguments):
    environment = os.environ | {"LANGUAGE": "zh_CN", "COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, env=environment, encoding="utf-8"
    )
    return done.stdout + done.stderr


def chinese_ckpt(*arguments):
    return in_chinese("-c", "from explorer.cli.launch import main; main()", *arguments)


def test_chinese_help_fits_the_terminal():
    lines = chinese_ckpt("export", "--help").splitlines()
    assert "选项:" in lines
    assert max(map(cell_count, lines)) <= 80


def test_a_mistake_in_a_command_is_told_in_chinese():
    assert "错误\N{FULLWIDTH COLON}缺少参数" in chinese_ckpt("info")


RUN_EACH = """
import sys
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
    "edit epoch_2.pth -o out/regrouped.pth --decay-mult @norm,@bias=0",
    "average epoch_1.pth epoch_2.pth -o out/mean.safetensors",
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
    chinese = in_chinese("-c", RUN_EACH, *asked)
    changed = differences(english, [json.loads(line) for line in chinese.splitlines()])
    assert changed
    assert [was for was, now in changed if str(now).isascii()] == []
    assert outputs() == written
