"""A report says what was checked, and no more than that."""

import argparse
import json
import sys

import pytest
import torch

import explorer
from explorer.output.write import verify_loading
from tests.support import Small


def test_the_framework_must_find_each_value_under_its_own_name(monkeypatch):
    def swapped(*arguments):
        status, output, errors = run(*arguments)
        answer = json.loads(output)
        (a, first), (b, second) = answer["hashes"][0]
        return status, json.dumps(answer | {"hashes": [[[a, second], [b, first]]]}), errors

    run = verify_loading._run
    monkeypatch.setattr(verify_loading, "_run", swapped)
    torch.save({"a": torch.ones(2), "b": torch.zeros(2)}, "in.pth")
    with pytest.raises(explorer.WriteFailed, match="loads other values for a, b"):
        explorer.export("in.pth", "out.npz", verify=True)


class TestAFileThatVerifyCannotCompareWhole:
    @pytest.fixture(scope="class")
    @classmethod
    def checks(cls, tmp_path_factory):
        folder, tied = tmp_path_factory.mktemp("verified"), torch.ones(2)
        saved = {
            "model": {"a": tied, "b": tied},
            "steps": [torch.zeros(1)],
            "sparse": torch.eye(2).to_sparse(),
        }
        torch.save(saved | {"args": argparse.Namespace(mean=torch.ones(3))}, folder / "in.pth")
        _, compared, loaded = explorer.export(folder / "in.pth", folder / "out.pth", verify=True).checks
        return compared, loaded

    def test_its_plain_values_are_said_not_to_be_compared(self, checks):
        assert "not in a tensor were not compared" in checks[0]

    def test_the_tensors_that_the_framework_compared_are_counted(self, checks):
        assert "the same values in 4 of its 5 tensors" in checks[1]

    def test_the_tensors_that_were_matched_without_a_name_are_counted(self, checks):
        assert "1 tensor by value alone" in checks[1]


def test_verify_loads_float8_beside_an_object():
    torch.save({"w": torch.ones(2).to(torch.float8_e4m3fn), "args": argparse.Namespace()}, "in.pth")
    assert "same values in its 1 tensor" in explorer.export("in.pth", "out.pth", verify=True).checks[2]


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor([[0.1, torch.nan], [-torch.inf, 1e-40]]),
        torch.tensor([0.1, 3e30]).bfloat16(),
        torch.tensor([0.1, 6e-8]).half(),
        torch.tensor([2**63 - 1, -3]),
        torch.tensor([True, False]),
        torch.tensor(0.1, dtype=torch.float64),
    ],
)
def test_verify_reads_a_csv_file_back(tensor):
    torch.save(tensor, "in.pth")
    assert "Compared every value" in explorer.export("in.pth", "out.csv", verify=True).checks[0]


@pytest.mark.parametrize("content", [b"1\n3\n", b"1\n", b"1\n2\n3\n", b"1\nx\n"])
def test_a_wrong_csv_file_never_takes_its_name(content, monkeypatch):
    monkeypatch.setattr("explorer.formats.numpy.csv.write_csv", lambda tensor, write: write(content))
    torch.save(torch.tensor([1, 2]), "in.pth")
    with pytest.raises(explorer.WriteFailed, match="failed its check"):
        explorer.export("in.pth", "out.csv", verify=True)


def test_files_that_were_not_read_back_are_named():
    torch.save({name: torch.ones(100) for name in "ab"}, "in.pth")
    checks = explorer.export("in.pth", "m.safetensors", max_shard_size=500).checks
    assert checks[-1] == "Written, but not read back: m.safetensors.index.json."


class TestVerifyWithTheRealFramework:
    @pytest.fixture(
        scope="class", params=[("a.pth", "torch"), ("a.safetensors", "torch"), ("a.pdparams", "paddle")]
    )
    @classmethod
    def verified(cls, request, tmp_path_factory):
        folder, (name, framework) = tmp_path_factory.mktemp("verified"), request.param
        torch.save(Small().state_dict(), folder / "in.pth")
        report = explorer.export(
            folder / "in.pth", folder / name, dtype="bfloat16", verify=True, python=sys.executable
        )
        return framework, " ".join(report.checks)

    def test_every_value_is_compared(self, verified):
        assert "Compared every value" in verified[1]

    def test_the_outputs_own_framework_loads_it(self, verified):
        framework, checks = verified
        assert f"{framework} " in checks
        assert "loaded it with the same values" in checks

    def test_only_a_conversion_asks_to_compare_the_models(self, verified):
        framework, checks = verified
        assert ("cannot prove equal model code" in checks) == (framework == "paddle")
