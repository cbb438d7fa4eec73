"""A comparison's headline: what changed, what did not, and the largest change."""

import copy
import math
import random
import re
from typing import get_args

import pytest
import torch

from explorer.analysis.diff.comparison import Status
from explorer.analysis.diff.headline.naming import widest_modules
from explorer.analysis.diff.labels import STATUS_LABELS
from explorer.core.text import in_runs
from tests.analysis.diff.comparing import compare
from tests.support import Small

ROLES = ("attn.q_proj", "attn.k_proj", "attn.v_proj", "attn.o_proj", "mlp.up_proj")
LAYERS = ["embed", *(f"layers.{block}.{role}" for block in range(4) for role in ROLES), "head"]
DECODER = {f"{layer}.{kind}": torch.ones(2) for layer in LAYERS for kind in ("weight", "bias")}


def scaled(pattern, factor=1.5):
    return {key: value * factor if re.search(pattern, key) else value for key, value in DECODER.items()}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("[qv]_proj", "Only q_proj and v_proj changed"),
        ("bias", "Only bias changed"),
        (r"layers\.[123]|head", "Only layers.1–3 and head changed"),
        (r"2\.mlp.*weight|head", "Only layers.2.mlp.up_proj.weight and head changed"),
        (r"[013]\.attn\.[qv]", "Only q_proj and v_proj changed"),
        (r"^(?!layers\.2\.attn\.k)", "Every weight changed except layers.2.attn.k_proj"),
        (".", "Every weight changed"),
        ("nothing", "No differences in 44 tensors"),
    ],
)
def test_the_headline_names_what_changed_in_the_fewest_words(pattern, expected):
    assert compare(DECODER, scaled(pattern)).headline == expected


def test_one_moved_layer_in_a_quiet_module_is_named_among_many_changes():
    a = DECODER | {f"{name}.weight": torch.ones(2) for name in ("a", "b", "c", "d")}
    b = a | scaled(r"2\.mlp|head|embed") | {f"{name}.weight": torch.zeros(2) for name in "ab"}
    assert "Of the weights of layers, only layers.2.mlp changed." in compare(a, b).summary


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1.0, 1.0], [1.15, 1.15], "Most in fc, by 15%."),
        ([1.0, 1.0], [561_234.0, 561_234.0], "Most in fc, which grew 560,000-fold."),
        ([0.0, 0.0], [0.02, 0.0], "fc grew from zero, up to 0.02."),
        ([1.0, 1.0], [1.0, math.nan], "In fc, 1 of 2 elements became NaN or Inf."),
        ([1.0, math.nan], [1.0, 1.0], "In fc, 1 of 2 elements were NaN or Inf in A."),
    ],
)
def test_the_largest_change_has_its_figure(old, new, expected):
    a, b = ({"fc.weight": torch.tensor(values)} for values in (old, new))
    assert expected in compare(DECODER | a, scaled("head", 1.01) | b).summary


def test_nan_leads_the_headline():
    assert compare(DECODER, scaled("up_proj", math.nan)).headline == "NaN or Inf appeared in up_proj"


@pytest.fixture
def fine_tuned():
    before, after = Small(classes=1000), Small(classes=10)
    after.backbone = copy.deepcopy(before.backbone)
    after(torch.randn(4, 4))
    return compare(before.state_dict(), after.state_dict())


def test_without_an_optimizer_a_module_is_called_neither_frozen_nor_unchanged(fine_tuned):
    assert fine_tuned.headline == "backbone kept its weights, but its BatchNorm statistics moved"
    assert fine_tuned.summary.endswith(" Reshaped: head (1000 -> 10). 3 BatchNorm statistics moved.")


def test_a_new_shape_is_why_b_would_not_load(fine_tuned):
    assert "head.weight [1000, 5] → [10, 5]" in fine_tuned.would_not_load[0]


def test_a_modules_buffers_are_added_up_apart_from_its_parameters(fine_tuned):
    changes = {(module["path"], module["role"]): module["rel_l2"] for module in fine_tuned.modules}
    assert changes["backbone.1", "parameter"] == 0
    assert changes["backbone.1", "buffer"] > 0


def saved_after_a_step(model, optimizer):
    optimizer.zero_grad()
    model(torch.randn(4, 4)).square().sum().backward()
    optimizer.step()
    return copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})


@pytest.fixture(params=["head", ""], ids=["outside the optimizer", "inside it"])
def frozen_run(request):
    model = Small()
    model.backbone.requires_grad_(False)
    optimizer = torch.optim.SGD(model.get_submodule(request.param).parameters(), lr=0.1, momentum=0.9)
    return [saved_after_a_step(model, optimizer) for _ in range(2)]


def test_a_frozen_module_whose_statistics_moved_leads(frozen_run):
    assert compare(*frozen_run).headline == "backbone is frozen, but its BatchNorm statistics moved"


def test_a_frozen_weight_that_moved_leads(frozen_run):
    frozen_run[1]["model"]["backbone.0.weight"] *= 0.999
    assert compare(*frozen_run).summary.startswith(
        "backbone.0.weight is frozen, but it moved. Most in backbone.0, by 0.1%."
    )


def test_a_buffer_that_the_forward_pass_moves_is_not_called_frozen():
    model = torch.nn.Sequential(torch.nn.utils.spectral_norm(torch.nn.Linear(4, 3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    assert (
        compare(*(saved_after_a_step(model, optimizer) for _ in range(2))).headline == "Every weight changed"
    )


def test_a_weight_that_was_frozen_only_after_a_raises_no_alarm():
    model = Small().eval()
    a = saved_after_a_step(model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9))
    model.backbone[0].weight.data += 1
    b = saved_after_a_step(model, torch.optim.SGD(model.head.parameters(), lr=0.1, momentum=0.9))
    assert compare(a, b).headline == "Only backbone.0.weight and head changed"


def test_a_headline_that_does_not_hold_for_the_average_says_so():
    found = compare(
        {"model": DECODER, "ema": scaled("embed")}, {"model": scaled("head"), "ema": scaled("head")}
    )
    assert found.headline == "Only head changed (raw weights)"


WEIGHT, BIAS = torch.arange(6.0).reshape(2, 3), torch.ones(2)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"fc.weight": WEIGHT}, "Only in A: fc.bias."),
        ({"fc.weight": WEIGHT.T, "fc.bias": BIAS}, "Transposed: fc.weight."),
        ({"fc.weight": torch.ones(4, 5), "fc.bias": torch.ones(4)}, "Reshaped: fc (2×3 -> 4×5)."),
        ({"head.weight": WEIGHT, "head.bias": BIAS}, "Renamed: fc -> head."),
        ({"fc.weight": WEIGHT, "fc.bias": BIAS, "head.bias": BIAS}, "Only in B: head."),
    ],
)
def test_each_change_of_structure_has_its_sentence(changed, expected):
    kept = {"stem.weight": torch.ones(7, 7)}
    assert expected in compare({"fc.weight": WEIGHT, "fc.bias": BIAS, **kept}, {**changed, **kept}).summary


def test_unrelated_checkpoints_are_said_to_be_so():
    found = compare({"fc.weight": WEIGHT}, {"conv.bias": BIAS})
    assert found.headline == "A and B have no tensor in common"


def test_a_difference_within_the_tolerance_is_mentioned():
    assert compare(DECODER, scaled("head", 1.001), rtol=0.01).summary.endswith("within the tolerance.")


@pytest.mark.parametrize("seed", range(20))
def test_the_modules_that_are_named_hold_the_chosen_tensors_and_no_others(seed):
    rng = random.Random(seed)
    layers = rng.sample(LAYERS, rng.randrange(1, len(LAYERS)))
    chosen = [key for key in DECODER if key.rpartition(".")[0] in layers and rng.random() < 0.95]
    modules = tuple(f"{name}." for name in widest_modules(chosen, DECODER.keys() - chosen))
    assert [key for key in DECODER if f"{key}.".startswith(modules)] == chosen


@pytest.mark.parametrize("seed", range(12))
def test_no_module_is_called_unchanged_while_a_tensor_in_it_differs(seed):
    rng = random.Random(seed)
    kinds = ("weight", "bias", "running_mean", "mask")
    a = {f"{module}.{layer}.{kind}": torch.ones(1) for module in "abcdef" for layer in "xy" for kind in kinds}
    moved = rng.sample(sorted(a), rng.randint(4, 8))
    summary = compare(a, a | {key: torch.zeros(1) for key in moved}).summary
    spared = re.findall(r"\b[a-f]\b", "".join(re.findall(r"Unchanged: [^.]*", summary)))
    assert {key[0] for key in moved}.isdisjoint(spared)


def test_only_numbers_that_follow_one_another_make_a_run():
    names = ["h.0", "h.2", "h.3", "h.4", "h.07", "fc1", "fc2"]
    assert in_runs(names) == ["h.0", "h.2–4", "h.07", "fc1", "fc2"]


def test_every_changed_tensor_has_a_row_with_blocks_in_number_order(ckpt):
    keys = [f"layers.{number}.weight" for number in range(210)]
    compare(*(dict.fromkeys(sorted(keys), value) for value in (torch.ones(1), torch.zeros(1))))
    assert re.findall(r"^  (layers\S+)", ckpt("diff", "a.pt", "b.pt", status=1).out, re.MULTILINE) == keys


def test_every_status_has_a_label():
    assert set(STATUS_LABELS) == set(get_args(Status))


def after_a_step(spoil):
    """Of six equal blocks. `spoil` is called with the first three, between backward and the step."""
    torch.manual_seed(0)
    model = torch.nn.Sequential()
    model.layers = torch.nn.Sequential(
        *(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)) for _ in range(6))
    )
    before, optimizer = copy.deepcopy(model.state_dict()), torch.optim.AdamW(model.parameters(), 0.01)
    model(torch.randn(4, 8)).square().sum().backward()
    spoil(model.layers[:3])
    optimizer.step()
    return compare(before, model.state_dict()).headline


def test_layers_whose_gradients_were_zeroed_are_seen_to_decay():
    headline = after_a_step(lambda frozen: frozen.zero_grad(set_to_none=False))
    assert headline == "layers.0–2 only shrank, as by weight decay with no gradient"


def test_trained_layers_are_not_said_to_decay():
    assert after_a_step(lambda frozen: None) == "Every weight changed"


def test_one_weight_that_moved_among_frozen_blocks_is_named_without_an_optimizer():
    moved = scaled(r"layers\.[23]|head|0\.attn\.v_proj")
    moved["extra.weight"], kept = torch.zeros(2), DECODER | {"extra.weight": torch.ones(2)}
    expected = "embed, layers.0 and layers.1 stayed the same, except for layers.0.attn.v_proj"
    assert compare(kept, moved).headline == expected
