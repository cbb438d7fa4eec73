"""Real FSDP runs on CPU ranks: what they save is read exactly, and they resume edits exactly."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import explorer
from explorer.core.errors import WouldNotHold
from explorer.formats.failures import Unsupported
from tests.ranks import run_ranks
from tests.support import assert_same

pytestmark = pytest.mark.frameworks

SCRIPT = Path(__file__).with_name("fsdp_run.py")
RESHARDABLE = ("plain", "flat", "tensorlr", "sharded")
BY_NAME = (*RESHARDABLE, "apart", "bins", "full")
LAYOUTS = (*BY_NAME, "fsdp", "hsdp", "tp")
EDITS = {
    "rates": {"peak_lr": 0.03, "lr_mult": {"1": 3}, "base_decay": 0.2, "set": {"betas": (0.8, 0.9)}},
    "reset": {"reset_momentum": "up.*", "set": {"last_epoch": 10}},
    "split": {"lr_mult": {"head.*": 0.5}},
    "amsgrad": {"set": {"amsgrad": True}},
}
CASES = [
    *((layout, edit, 4) for layout in LAYOUTS for edit in ("rates", "reset", "amsgrad")),
    *((layout, "split", 4) for layout in BY_NAME),
    *((layout, edit, 2) for layout in RESHARDABLE for edit in ("rates", "reset")),
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fsdp")
    run_ranks(SCRIPT, 4, folder, "save")
    return folder


@pytest.fixture(scope="module")
def resumed(runs):
    """Where an edit is refused, the run resumes the unedited folder with the code of the refusal."""
    for layout, edit in dict.fromkeys(case[:2] for case in CASES):
        out = runs / f"{layout}-{edit}"
        try:
            explorer.edit(runs / layout, out, **EDITS[edit])
        except WouldNotHold as refusal:
            out.symlink_to(runs / layout)
            out.with_suffix(".py").write_text(refusal.code)
    for count in (4, 2):
        names = [f"{layout}-{edit}" for layout, edit, ranks in CASES if ranks == count]
        run_ranks(SCRIPT, count, runs, "resume", *names)
    return runs


def resumed_in_one_process(path):
    saved = torch.load(path)
    weights = {key: torch.nn.Parameter(value) for key, value in saved["model"].items()}
    groups = saved["optimizer"]["param_groups"]
    in_order = sorted(weights, key=lambda key: -weights[key].ndim)
    names = [group.get("param_names") or [in_order[at] for at in group["params"]] for group in groups]
    optimizer = torch.optim.AdamW([{"params": [weights[key] for key in keys]} for keys in names])
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 20)
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["lr_scheduler"])
    rates = []
    for _ in range(3):
        rates.append([float(group["lr"]) for group in optimizer.param_groups])
        for weight in weights.values():
            weight.grad = weight.detach().cos()
        optimizer.step()
        scheduler.step()
    return rates, {key: weight.detach() for key, weight in weights.items()}


@pytest.mark.parametrize(("layout", "edit", "count"), CASES)
def test_every_rank_resumes_as_one_process_does_from_the_same_edit(layout, edit, count, resumed):
    explorer.edit(resumed / f"{layout}.truth.pt", "edited.pt", **EDITS[edit])
    rates, weights = resumed_in_one_process("edited.pt")
    for rank in range(count):
        found = torch.load(resumed / f"{layout}-{edit}.{count}.{rank}.resumed")
        assert found["rates"] == rates
        assert_close(found["model"], weights, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rates_and_resets_are_saved_in_the_folder_itself(layout, resumed):
    assert not [*resumed.glob(f"{layout}-rates.py"), *resumed.glob(f"{layout}-reset.py")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_and_moments_equal_those_of_the_live_run(layout, runs):
    truth = torch.load(runs / f"{layout}.truth.pt")
    explorer.export(runs / layout, "weights.pt", weights_only=True)
    explorer.export(runs / layout, "optimizer.pt", pick=explorer.info(runs / layout).optimizers[0]["path"])
    assert_close(dict(torch.load("weights.pt")), truth["model"], rtol=0, atol=0)
    saved = torch.load("optimizer.pt")
    states = [saved["state"][key] for group in saved["param_groups"] for key in group["params"]]
    assert_close(states, list(truth["optimizer"]["state"].values()), rtol=0, atol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sound_save_has_no_errors(layout, runs, ckpt):
    assert "No errors" in ckpt("check", runs / layout).out


def test_every_placement_is_put_together(runs):
    explorer.export(runs / "placements", "out.pt")
    assert_same(torch.load("out.pt"), torch.load(runs / "placements.truth.pt"))


@pytest.mark.parametrize("name", ["fsdp1", "fsdp1_mesh"])
def test_the_first_fsdps_sharded_weights_are_put_together(name, runs):
    explorer.export(runs / name, "out.pt", weights_only=True)
    assert_same(dict(torch.load("out.pt")), torch.load(runs / f"{name}.truth.pt"))


def test_the_first_fsdps_flat_optimizer_is_not_left_out_silently(runs):
    with pytest.raises(explorer.Refused, match="flat parameters"):
        explorer.export(runs / "fsdp1", "out.pt")


@pytest.mark.parametrize(("name", "cause"), [("local", "flat parameters"), ("partial", "Partial")])
def test_what_has_no_known_whole_is_refused_by_name(name, cause, runs):
    with pytest.raises(Unsupported, match=cause):
        explorer.open(runs / name)


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer")
    run_ranks(SCRIPT.with_name("trainer_run.py"), 2, folder)
    return folder


@pytest.mark.parametrize("kind", ["SHARDED", "FULL"])
def test_the_trainer_resumes_at_the_new_rates_on_every_rank(kind, trainers):
    rates = [path.read_text() for path in trainers.glob(f"{kind}.*.rates")]
    assert rates == [str([[0.02, 0.04], [0.01, 0.02]])] * 2


def test_the_trainers_sharded_weights_equal_those_that_it_saves_whole(trainers):
    explorer.export(trainers / "SHARDED/checkpoint-2", "out.pt", weights_only=True)
    truth = torch.load(trainers / "FULL/checkpoint-2/pytorch_model_fsdp.bin")
    assert_close(dict(torch.load("out.pt")), dict(truth), rtol=0, atol=0)
