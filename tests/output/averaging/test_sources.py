"""How the sources of an average line up, and what is refused."""

from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import explorer
from tests import paddle_runs
from tests.hugging_face import files_in, language_model, pipeline
from tests.support import files_here

BOTH = ("a.pth", "b.pth")


def filled(value, **more):
    return {"fc.weight": torch.full((2, 3), float(value)), "fc.bias": torch.full((2,), float(value)), **more}


def save_both(a, b):
    torch.save(a, "a.pth")
    torch.save(b, "b.pth")


def mean_of(*names, **options):
    explorer.average(names, "out.pth", force=True, **options)
    return torch.load("out.pth")


def test_sources_line_up_across_wrappers_nesting_and_formats():
    torch.save({"model": {f"module.{key}": one for key, one in filled(1).items()}, "epoch": 3}, "a.pth")
    torch.save({"state_dict": {f"model.{key}": one for key, one in filled(2).items()}}, "b.ckpt")
    save_file(filled(6), "c.safetensors")
    torch.testing.assert_close(dict(mean_of("a.pth", "b.ckpt", "c.safetensors")), filled(3))


@pytest.mark.parametrize(
    ("typed", "mean"), [("1,3", 4), ("-1,2", 9), ("\uff10.5\uff1b0.5", 3), ("[2, 0]", 1), ("1e-3 1e-3", 3)]
)
def test_weights_are_divided_by_their_sum(ckpt, typed, mean):
    save_both(filled(1), filled(5))
    ckpt("average", *BOTH, "-o", "out.pth", "--weights", typed)
    assert torch.load("out.pth")["fc.bias"].tolist() == [mean, mean]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("0.1,0.2,-0.3", "add up to 0"), ("1,2", "2 weights for 3"), ("1,nan,1", "finite"), ("1,x,1", '"x"')],
)
def test_unusable_weights_are_refused(ckpt, typed, cause):
    save_both(filled(1), filled(5))
    assert cause in ckpt("average", *BOTH, "a.pth", "-o", "out.pth", "--weights", typed, status=2).err


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ({}, "b.pth lacks 1 key that a.pth has: head.weight"),
        ({"head.weight": torch.ones(4), "head.x": torch.ones(1)}, "b.pth has 1 key that a.pth lacks: head.x"),
        ({"head.weight": torch.ones(5)}, "b.pth and a.pth differ .* head.weight .5 ≠ 4"),
        ({"head.weight": torch.ones(4).long()}, "head.weight .int64 ≠ float32"),
        ({"head.weight": torch.ones(4, device="meta")}, "b.pth .* cannot be read.* head.weight"),
        ({"head.weight": torch.tensor([1, 1, torch.nan, 1])}, "b.pth holds NaN in head.weight"),
        ({"head.weight": torch.tensor([1, 1, -torch.inf, 1])}, "b.pth holds -inf in head.weight"),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused_by_source_and_key_unless_it_is_dropped(head, cause):
    save_both(filled(1) | {"head.weight": torch.ones(4)}, filled(3) | head)
    with pytest.raises(explorer.Refused, match=cause):
        mean_of(*BOTH)
    assert sorted(path.name for path in Path().iterdir()) == [*BOTH]
    torch.testing.assert_close(dict(mean_of(*BOTH, drop="head")), filled(2))


def test_a_mask_keeps_its_infinities_whatever_the_weights():
    mask = torch.tensor([0, -torch.inf])
    save_both(filled(1, mask=mask), filled(3, mask=mask))
    assert torch.equal(mean_of(*BOTH, weights=[2, -1])["mask"], mask)


def test_counters_and_flags_come_from_the_last_source():
    a, b = (
        filled(n, count=torch.tensor(n), flag=torch.tensor([n > 1]), step=torch.tensor(float(n)))
        for n in (1, 4)
    )
    save_both(a, b)
    torch.testing.assert_close(dict(mean_of(*BOTH)), b | filled(2.5))


def test_averaged_batch_norm_statistics_are_mentioned(ckpt):
    save_both(*(nn.BatchNorm1d(2).state_dict() for _ in BOTH))
    assert "BatchNorm's statistics were averaged" in ckpt("average", *BOTH, "-o", "out.pth").out


@pytest.mark.parametrize(("size", "is_warned_of"), [(1e4, True), (1e30, True), (3, False), (0, False)])
def test_a_source_that_has_exploded_is_named_before_anything_is_written(size, is_warned_of):
    sound = {f"{number}.weight": torch.randn(80, 80) * 0.1 for number in range(20)}
    save_both({key: one * size for key, one in sound.items()}, sound)
    warnings = explorer.average(BOTH, "out.pth", dry_run=True).plan.warnings
    assert [one.partition(",")[0] for one in warnings] == [f"{BOTH[0]} seems to have exploded"] * is_warned_of


def tied(value):
    return dict.fromkeys(("embed.weight", "head.weight"), torch.full((2, 2), float(value)))


@pytest.mark.parametrize("saved", [("embed.weight",), ("embed.weight", "head.weight")])
def test_a_tie_survives_a_format_that_cannot_hold_it(saved):
    save_file({key: tied(1)[key] for key in saved}, "a.safetensors")
    torch.save(tied(3), "b.pth")
    mean = mean_of("a.safetensors", "b.pth")
    assert mean["head.weight"].data_ptr() == mean["embed.weight"].data_ptr()
    torch.testing.assert_close(dict(mean), tied(2))


def test_weights_that_one_source_has_untied_are_averaged_apart(ckpt):
    save_both(tied(1), tied(3) | {"head.weight": torch.full((2, 2), 5.0)})
    assert "differ in b.pth" in ckpt("average", *BOTH, "-o", "out.pth").out
    assert [one[0, 0] for one in torch.load("out.pth").values()] == [2, 3]


@pytest.fixture
def with_ema():
    save_both({"model": filled(1), "ema": filled(10)}, {"state_dict_ema": filled(30), "net": filled(3)})


def test_raw_or_ema_is_asked_once(with_ema):
    with pytest.raises(explorer.ChoiceNeeded) as asked:
        mean_of(*BOTH)
    assert [answer.value for answer in asked.value.answers] == ["model", "ema"]


@pytest.mark.parametrize(("pick", "mean"), [("model", 2), ("ema", 20), ("state_dict_ema", 20), ("raw", 2)])
def test_one_answer_serves_sources_that_name_their_weights_differently(with_ema, pick, mean):
    torch.testing.assert_close(dict(mean_of(*BOTH, pick=pick)), filled(mean))


def test_raw_weights_do_not_stand_in_for_a_missing_ema():
    save_both({"model": filled(1)}, {"model": filled(3), "ema": filled(30)})
    with pytest.raises(explorer.Refused, match=r"weights in a\.pth matches ema"):
        mean_of(*BOTH, pick="ema")


def small(nn):
    norm = nn.BatchNorm1d if nn is torch.nn else nn.BatchNorm1D
    return nn.Sequential(nn.Linear(3, 4), norm(4), nn.Linear(4, 4))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("out", ["out.pth", "out.pdparams"])
def test_paddles_weights_are_averaged_with_torchs(order, out):
    ours, theirs = small(torch.nn), small(paddle.nn)
    torch.save(ours.state_dict(), "a.pth")
    paddle.save(theirs.state_dict(), "b.pdparams")
    explorer.average(["a.pth", "b.pdparams"][::order], out)
    if out == "out.pth":
        ours_again = small(torch.nn)
        ours_again.load_state_dict(torch.load(out))
        square = ours_again[2].weight
    else:
        square = torch.tensor(paddle.load(out)["2.weight"].numpy()).T
    assert torch.equal(square, (ours[2].weight + torch.tensor(theirs[2].weight.numpy()).T) / 2)


def test_one_sources_master_weights_do_not_replace_a_converted_average():
    paddle_runs.detection_set("1", dtype="bfloat16")
    explorer.average(["1.pdparams"] * 2, "mean.pth", dtype="float32")
    Path("1.pdopt").unlink()
    explorer.export("1.pdparams", "alone.pth", weights_only=True, dtype="float32")
    torch.testing.assert_close(torch.load("mean.pth"), torch.load("alone.pth"), rtol=0, atol=0)


def test_quantized_weights_are_averaged_by_their_values():
    codes = torch.full((2, 3), 2.0).to(torch.float8_e4m3fn)
    save_file(filled(1) | {"fc.weight": codes, "fc.weight_scale": torch.tensor(0.5)}, "a.safetensors")
    torch.save(filled(3), "b.pth")
    torch.testing.assert_close(dict(mean_of("a.safetensors", "b.pth")), filled(2))


def test_an_adapters_factors_are_averaged_only_on_request():
    save_both(*({f"q.lora_{factor}.weight": torch.full((2, 2), n) for factor in "AB"} for n in (1.0, 3.0)))
    with pytest.raises(explorer.ChoiceNeeded, match="not the mean of their effects"):
        mean_of(*BOTH)
    assert mean_of(*BOTH, average_factors=True)["q.lora_A.weight"][0, 0] == 2


@pytest.mark.parametrize("out", BOTH)
def test_no_source_is_replaced_even_by_force(ckpt, out):
    save_both(filled(1), filled(3))
    assert "this run needs" in ckpt("average", *BOTH, "-o", out, "--force", status=2).err


def test_a_dry_run_gives_the_sources_and_the_plan(ckpt):
    save_both(filled(1), filled(3))
    planned = ckpt(
        "average", *BOTH, "-o", "x.pth", "--weights=1,3", "--dtype=bf16", "--dry-run", "--json"
    ).json
    assert [(Path(one["path"]).name, one["weight"]) for one in planned["sources"]] == [
        ("a.pth", 0.25),
        ("b.pth", 0.75),
    ]
    assert {row["action"] for row in planned["plan"]} == {"average, cast to bfloat16"}
    assert sorted(files_here()) == [*BOTH]


def test_a_recipe_and_a_template_apply_to_an_average():
    save_both(filled(1), filled(3))
    torch.save({f"net.{key}": one for key, one in filled(0).items()}, "like.pth")
    first = mean_of(*BOTH, like="like.pth", save_recipe="recipe.json")
    assert first["net.fc.bias"].tolist() == [2, 2]
    torch.testing.assert_close(mean_of(*BOTH, recipe="recipe.json"), first)


@pytest.mark.parametrize("make", [language_model, pipeline])
def test_a_model_folder_gets_the_sources_other_files(make):
    make(Path("a"))
    make(Path("b"))
    weights = max(Path("b").rglob("*.safetensors"))
    save_file({key: 3 * one for key, one in load_file(weights).items()}, weights, {"format": "pt"})
    explorer.export("a", "copy/")
    explorer.average(["a", "b"], "mean/")
    assert files_in("mean") == files_in("copy")
    name = weights.relative_to("b")
    torch.testing.assert_close(load_file("mean" / name), {k: 2 * v for k, v in load_file("a" / name).items()})


def test_many_sources_hold_few_files_open():
    for number in range(100):
        save_file(filled(number), f"{number}.safetensors")
    held = []
    before = len(list(Path("/dev/fd").iterdir()))
    mean = mean_of(".", on_plan=lambda _: held.append(len(list(Path("/dev/fd").iterdir())) - before))
    assert held[0] <= 64
    torch.testing.assert_close(dict(mean), filled(49.5))


def test_a_cancel_between_blocks_leaves_no_output():
    save_both(*({"weight": torch.ones(6, 1 << 20, dtype=torch.bfloat16)} for _ in BOTH))

    class Impatient(explorer.Progress):
        def advance(self, count):
            if self.done > 1 << 20:
                self.cancel()
            super().advance(count)

    with pytest.raises(explorer.Cancelled):
        mean_of(*BOTH, progress=Impatient())
    assert sorted(path.name for path in Path().iterdir()) == [*BOTH]
