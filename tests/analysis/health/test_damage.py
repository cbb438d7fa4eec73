"""Checksums."""

import math
from pathlib import Path

import pytest
import torch

import explorer


def test_a_bad_checksum_names_its_tensor():
    torch.save({"v": torch.ones(9), "w": torch.full((999,), 7, dtype=torch.uint8)}, "in.pt")
    Path("in.pt").write_bytes(Path("in.pt").read_bytes().replace(b"\x07" * 999, b"\x07" * 998 + b"\x06"))
    (finding,) = explorer.check("in.pt").findings
    assert (finding["level"], finding["path"]) == ("error", "w")
    assert "checksum" in finding["message"]


@pytest.mark.parametrize("view", [lambda whole: whole, lambda whole: whole[1_000_000:-100_000]])
@pytest.mark.parametrize("at", [0, 1_500_000, 2_999_999, 3_999_999])
def test_a_bad_checksum_is_found_in_whichever_part_a_scan_reads_or_skips(view, at):
    whole = torch.zeros(4_000_000)
    whole[at] = 12345.678
    torch.save({"w": view(whole), "bad": torch.tensor([1, math.nan])}, "in.pt")
    assert [one["path"] for one in explorer.check("in.pt").findings if one["level"] == "error"] == ["bad"]
    damaged = Path("in.pt").read_bytes().replace(whole[at].numpy().tobytes(), b"\xff" * 4)
    Path("in.pt").write_bytes(damaged)
    errors = [one for one in explorer.check("in.pt").findings if one["level"] == "error"]
    assert [(one["path"], "checksum" in one["message"]) for one in errors] == [("w", True), ("bad", False)]
