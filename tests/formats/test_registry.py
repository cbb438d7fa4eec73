"""The specs of the formats, and what a listing imports of them."""

import re
import subprocess
import sys

import pytest
import torch

from explorer.core.speed import Lazy, imported
from explorer.formats import registry
from tests.support import (
    Small,
)


@pytest.fixture(scope="module")
def imported_for_listing(tmp_path_factory):
    path = tmp_path_factory.mktemp("listing") / "in.pt"
    torch.save(Small().state_dict(), path)
    code = "import sys; from explorer.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "info", path], capture_output=True, text=True, check=True
    )
    modules = set(done.stdout.split())
    assert {"explorer.api", "explorer.formats.pytorch.reader"} <= modules
    return modules


def test_listing_imports_no_framework_no_qt_and_no_numpy(imported_for_listing):
    assert not {"torch", "paddle", "PySide6", "numpy"} & imported_for_listing


def test_listing_imports_no_writer(imported_for_listing):
    assert [name for name in imported_for_listing if re.fullmatch(r"explorer\.formats\..*writer", name)] == []


def test_listing_imports_no_folder_layout(imported_for_listing):
    of_folders = r"explorer\.formats\.folders\..*(folder|layouts|shards|index|reader)"
    assert [name for name in imported_for_listing if re.fullmatch(of_folders, name)] == []


def test_listing_imports_no_trainer_that_knows_only_other_files(imported_for_listing):
    others = r"explorer\.training\.trainers\.(paddle.*|accelerate|verl|torchtitan|speechbrain|.*_resume)"
    assert [name for name in imported_for_listing if re.fullmatch(others, name)] == []


def test_listing_imports_no_rare_format(imported_for_listing):
    rare = (
        "containers.bundles",
        "containers.compressed",
        "folders.torch_distributed",
        "numpy.reader",
        "paddle.inference",
        "pytorch.exported",
        "pytorch.script",
        "safetensors.reader",
    )
    assert not {f"explorer.formats.{name}" for name in rare} & imported_for_listing


@pytest.mark.parametrize("spec", list(registry.all_formats()), ids=repr)
def test_every_function_that_a_record_names_exists(spec):
    lazy = [value for value in vars(spec).values() if isinstance(value, Lazy)]
    assert all(callable(imported(one.address)) for one in lazy)


@pytest.mark.parametrize("spec", list(registry.all_formats()), ids=repr)
def test_a_checkpoints_format_leads_back_to_its_record(spec):
    assert registry.spec_of(spec.identity) is spec


@pytest.mark.parametrize("spec", list(registry.all_formats()), ids=repr)
def test_a_format_that_is_sniffed_has_a_reader(spec):
    assert (spec.sniff is None) == (spec.read is None)
    assert (spec.sniff_zip is None) == (spec.read_zip is None)


def test_no_suffix_belongs_to_two_formats():
    suffixes = [suffix for spec in registry.all_formats() for suffix in spec.suffixes]
    assert len(set(suffixes)) == len(suffixes)
