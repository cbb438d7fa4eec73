"""The table of file types repeats facts of the format records, and must agree with them."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import explorer
from explorer.desktop.file_types import FILE_TYPES
from explorer.formats.paddle.specs import PADDLE
from explorer.formats.pytorch.specs import LEGACY_MAGIC, TORCH
from explorer.formats.safetensors.specs import SAFETENSORS


def test_the_claimed_suffixes_are_those_that_only_checkpoints_have():
    claimed = [kind.last_suffixes for kind in FILE_TYPES]
    assert claimed == [spec.sure_suffixes for spec in (TORCH, PADDLE, SAFETENSORS)]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_signature_finds_torchs_magic_number(protocol):
    start = pickle.dumps(LEGACY_MAGIC, protocol)
    signatures = [signature for kind in FILE_TYPES for signature in kind.signatures]
    assert any(one.first <= start.find(one.content) <= one.last for one in signatures)


def test_the_installers_can_import_the_table_with_no_package_installed():
    root = Path(explorer.__file__).parents[1]
    subprocess.run([sys.executable, "-S", "-c", "import explorer.desktop.file_types"], cwd=root, check=True)
