"""A format takes one module, toy_format.py, and one row in the registry."""

import gzip
from pathlib import Path

import pytest
import torch

import explorer
from explorer.formats import registry
from explorer.gui.widgets.file_dialogs import checkpoint_kinds
from tests.formats.makers import as_lists, listed, write_zip

WEIGHTS = {"fc.weight": torch.arange(6.0).reshape(2, 3), "fc.bias": torch.ones(2)}


@pytest.fixture(autouse=True)
def registered(in_scratch_folder, monkeypatch):
    monkeypatch.setattr(registry, "TABLE", (*registry.TABLE, "tests.formats.toy_format:TOY"))
    torch.save(WEIGHTS, "in.pt")


@pytest.fixture
def toy():
    explorer.export("in.pt", "model.toy")
    return Path("model.toy")


def test_it_is_exported_to_by_its_suffix(toy):
    assert toy.read_bytes().startswith(b"TOY\n")


def test_it_is_exported_to_by_its_name(ckpt):
    ckpt("export", "in.pt", "-o", "out", "--to", "toy")
    assert explorer.info("out")["format"] == "toy"


def test_it_opens_by_its_content(toy):
    assert listed(toy.rename("anything.bin")) == as_lists(WEIGHTS)


def test_it_opens_inside_an_archive(toy):
    write_zip("in.zip", {"member": gzip.compress(toy.read_bytes())})
    assert listed("in.zip") == as_lists(WEIGHTS, "member/")


def test_it_is_verified():
    checks = " ".join(explorer.export("in.pt", "out.toy", verify=True).checks)
    assert "Compared every value" in checks
    assert "No framework was asked to load it, as it is Toy." in checks


def test_what_it_cannot_hold_is_refused():
    torch.save({"steps": torch.arange(3)}, "in.pt")
    with pytest.raises(explorer.Refused, match="Toy cannot hold steps"):
        explorer.export("in.pt", "out.toy")


def test_edits_are_saved_in_it():
    torch.save({**WEIGHTS, "scale": torch.tensor(1.0)}, "in.pt")
    explorer.export("in.pt", "model.toy")
    explorer.edit("model.toy", "out.toy", set={"scale": 2})
    assert explorer.info("out.toy")["format"] == "toy"
    assert listed("out.toy")["scale"] == 2


def test_a_cut_file_is_called_cut(toy):
    toy.write_bytes(toy.read_bytes()[:-1])
    with pytest.raises(explorer.CutShort):
        explorer.open(toy)


def test_a_history_finds_it_by_its_suffix(ckpt):
    Path("run").mkdir()
    for name in ("first.toy", "last.toy"):
        explorer.export("in.pt", Path("run", name))
    listing = ckpt("history", "run").out
    assert "first.toy" in listing
    assert "last.toy" in listing


def test_file_dialogs_offer_its_suffix():
    assert "*.toy" in checkpoint_kinds()
