"""Pairs of real models, as two libraries spell them, convert from the template alone."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from safetensors.numpy import save_file

import explorer
from tests.support import CORPUS

PAIRS = CORPUS.with_name("pairs")
# The default suite has the small ones. Some of the others take a gigabyte of disk.
SMALL = ("hf_gpt2", "hf_llama", "hf_phi3", "lstm")
TABLE = "StructuredToParameterName@@"


def cases():
    return [
        pytest.param(path, id=path.stem, marks=() if path.stem.startswith(SMALL) else pytest.mark.large)
        for path in sorted(PAIRS.glob("*.json"))
    ]


@pytest.fixture(scope="module", params=cases())
def pair(request, tmp_path_factory):
    facts, folder = json.loads(request.param.read_text()), tmp_path_factory.mktemp("pair")
    write = runpy.run_path(str(PAIRS / "pairs.py"))["write"]
    write(facts, folder, "template", 1)
    ours, theirs = write(facts, folder, "trained", 0)
    yield Pair(facts, folder, {".pth": ours, ".pdparams": theirs})
    for path in folder.iterdir():
        path.unlink()


class Pair:
    def __init__(self, facts, folder, weights):
        self.folder, self.weights = folder, weights
        self.lacking = {key for key in facts["source_only"] if not key.endswith("num_batches_tracked")}
        self._rows = facts["mapping"]
        self.has_fused_qkv = any("qkv" in row["target"] for row in self._rows)

    def answers(self, to):
        """What the files cannot show."""
        options = {"missing": "skip"} if self.lacking and to == ".pth" else {}
        if not self.has_fused_qkv:
            return options
        row = next(row for row in self._rows if "qkv" in row["target"])
        orders = [
            "separate" if isinstance(row["source"], list) else "concatenated",
            "interleaved" if "interleave" in row else "concatenated",
        ]
        return options | {
            "qkv": ":".join(orders[::-1] if to == ".pth" else orders),
            "heads": "4,2" if "interleave" in row else None,
        }

    def assert_right(self, path):
        if path.suffix == ".pth":
            found = {key: value.numpy() for key, value in torch.load(path).items()}
        else:
            found = paddle.load(str(path), return_numpy=True)
        wanted = {
            key: one
            for key, one in self.weights[path.suffix].items()
            if path.suffix != ".pth" or key not in self.lacking
        }
        assert sorted(found) == sorted(wanted)
        assert [key for key, one in wanted.items() if not np.array_equal(found[key], one)] == []
        return found


WAYS = pytest.mark.parametrize(("start", "end"), [(".pth", ".pdparams"), (".pdparams", ".pth")])


@WAYS
def test_it_converts_bit_for_bit_in_the_templates_order(pair, start, end):
    out = Path(f"out{end}")
    explorer.export(
        pair.folder / f"trained{start}", out, like=pair.folder / f"template{end}", **pair.answers(end)
    )
    found = pair.assert_right(out)
    assert list(found) == [key for key in pair.weights[end] if key in found]


@WAYS
def test_only_a_fused_qkv_or_a_tensor_that_the_source_lacks_asks(pair, start, end):
    like = pair.folder / f"template{end}"
    fit = explorer.export(pair.folder / f"trained{start}", f"out{end}", like=like, dry_run=True).plan.fit
    assert {question.kind for question in fit.questions} == pair.answers(end).keys() - {"heads"}


def test_paddle_gets_the_templates_internal_names(pair):
    like = pair.folder / "template.pdparams"
    plan = explorer.export(
        pair.folder / "trained.pth", "out.pdparams", like=like, dry_run=True, **pair.answers(".pdparams")
    ).plan
    assert plan.files[0].root[TABLE] == pickle.loads(like.read_bytes())[TABLE]


@WAYS
def test_with_sorted_keys_it_is_right_or_asks(pair, start, end):
    tags = {".pth": "pt", ".pdparams": "pd"}
    for name, side in (("in", start), ("like", end)):
        arrays = {key: np.asarray(one) for key, one in pair.weights[side].items()}
        save_file(arrays, f"{name}.safetensors", {"format": tags[side]})
    out, options = Path(f"out{end}"), {"like": "like.safetensors"} | pair.answers(end)
    plan = explorer.export("in.safetensors", out, dry_run=True, **options).plan
    if plan.is_blocked:
        assert {question.kind for question in plan.fit.questions} <= {"pair", "layer"}
    else:
        explorer.export("in.safetensors", out, **options)
        pair.assert_right(out)
