"""A recipe repeats an export's choices."""

import json
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import explorer
from explorer.gui.export.command import export_command
from explorer.output.options import ExportOptions
from explorer.output.recipes import read_recipe
from tests.output.runs import wrapped
from tests.support import Small

VERSION_1_RECIPE = """{
  "version": 1, "to": "safetensors", "weights_only": true, "pick": "model", "strip_prefix": true,
  "drop": ["head.bias"], "keep": ["*"], "rename": {"head.": "头."}, "dtype": "float16",
  "max_shard_size": "1GB"
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
class TestAVersion1RecipeForManyFiles:
    @pytest.fixture(autouse=True)
    def errors(self, in_scratch_folder, encoding, ckpt):
        Path("recipe.json").write_text(VERSION_1_RECIPE, encoding, newline="\r\n")
        for name in ("a.pth", "c.pth.tar"):
            torch.save({"model": wrapped(Small(), "module").state_dict()}, name)
        Path("b.pth").write_bytes(b"")
        Path("out").mkdir()
        return ckpt(
            "export", "a.pth", "b.pth", "c.pth.tar", "-o", "out", "--recipe", "recipe.json", status=2
        ).err

    def test_a_file_that_fails_is_named(self, errors):
        assert "b.pth is empty" in errors

    def test_it_applies_to_the_files_before_and_after_that(self):
        for name in ("a", "c"):
            loaded = load_file(f"out/{name}.safetensors")
            assert loaded["头.weight"].dtype == torch.float16
            assert "头.bias" not in loaded


class TestRepeatingAnExport:
    OPTIONS = ExportOptions(
        weights_only=True,
        strip_prefix=False,
        drop=("head.bias",),
        rename={"head.": "it's."},
        dtype="bfloat16",
    )

    @pytest.fixture
    def first(self):
        torch.save({"model": Small().state_dict(), "epoch": 1}, "in.pth")
        explorer.export("in.pth", "a.pth", save_recipe="r.json", **self.OPTIONS.chosen())
        assert "it's.weight" in torch.load("a.pth")
        return Path("a.pth").read_bytes()

    def test_a_saved_recipe_does_it(self, first):
        explorer.export("in.pth", "b.pth", recipe="r.json")
        assert Path("b.pth").read_bytes() == first

    def test_a_copied_command_does_it(self, first, ckpt):
        with explorer.open("in.pth") as source:
            command = export_command(source, Path("b.pth"), self.OPTIONS, verify=False, python=None)
        ckpt(*shlex.split(command)[1:])
        assert Path("b.pth").read_bytes() == first


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ('{"version": 1, "weigths_only": true}', "Did you mean weights_only"),
        ('{"version": 1, "drop": 3}', "drop must be a list"),
        ('{"version": 2}', "Upgrade"),
        ("[]", "not a recipe"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_recipe_names_its_fault(recipe, cause, ckpt):
    Path("r.json").write_text(recipe)
    assert cause in ckpt("export", "in.pth", "-o", "out.pth", "--recipe", "r.json", status=2).err


def test_a_stored_recipe_opens_whole():
    recipe = Path(__file__).with_name("fixtures") / "recipe_version_1.json"
    stored = json.loads(recipe.read_text())
    del stored["version"]
    options = ExportOptions(**read_recipe(recipe))
    found = {one.name: getattr(options, one.name) for one in fields(options) if one.name in stored}
    assert json.loads(json.dumps(found)) == stored | {"like": str(recipe.parent / stored["like"])}
