"""Edits of distributed checkpoints, plain and flattened, as torch's own loader resumes them."""

from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.testing import assert_close

import explorer
from explorer.core.errors import Refused, WouldNotHold
from explorer.output.saving.file import rewritten_file
from tests.formats.folders.distributed.saving import Run, as_rank
from tests.support import RUNS, needs_runs, two_groups

pytestmark = pytest.mark.filterwarnings("ignore")
either_form = pytest.mark.parametrize("flat", [False, True], ids=["plain", "flattened"])


def by_dimensions(model):
    return [{"params": [one for one in model.parameters() if one.ndim == ndim]} for ndim in (2, 1)]


def group_sizes(path):
    return [len(group["params"]) for group in explorer.open(path)["optimizer/param_groups"]]


@either_form
def test_new_rates_hold_after_the_scheduler_steps(flat):
    Run().save_distributed(flat=flat)
    explorer.edit("run", "out", peak_lr=0.1, lr_mult={"1": 3})
    assert Run(steps=0).load_distributed("out", flat).trained().rates == [0.1 * 0.85, 0.3 * 0.85]


def test_an_edit_changes_only_the_index_and_adds_one_file():
    Run().save_distributed()
    explorer.edit("run", "out", peak_lr=0.1)
    old, new = ({path.name: path.read_bytes() for path in Path(one).iterdir()} for one in ("run", "out"))
    assert {name for name in new if new[name] != old.get(name)} == {".metadata", "__0_edits.distcp"}


def test_a_second_edit_in_place_keeps_the_first():
    Run().save_distributed()
    explorer.edit("run", "run", peak_lr=0.1, force=True)
    explorer.edit("run", "run", base_decay=0.3, force=True)
    group = Run(steps=0).load_distributed("run").optimizer.param_groups[0]
    assert (group["initial_lr"], group["weight_decay"]) == (0.1, 0.3)
    assert not explorer.check("run").unread


@either_form
@pytest.mark.parametrize("kind", [torch.optim.NAdam, torch.optim.Adagrad])
def test_a_reset_trains_as_missing_state_would(flat, kind):
    expected = Run(kind=kind).save_distributed(flat=flat)
    explorer.edit("run", "out", reset_momentum="head.*")
    for parameter in expected.model.head.parameters():
        expected.optimizer.state[parameter] = kind([parameter]).state[parameter]
    resumed = Run(steps=0, kind=kind).load_distributed("out", flat)
    assert_close(resumed.trained().model.state_dict(), expected.trained().model.state_dict(), rtol=0, atol=0)


def test_a_reset_that_no_values_imitate_is_refused():
    Run(kind=torch.optim.ASGD).save_distributed()
    with pytest.raises(WouldNotHold, match=r"optimizer\.state\.pop"):
        explorer.edit("run", "out", reset_momentum="head.*")


def test_torch_gives_a_flattened_group_the_rate_of_its_first_parameter():
    """This is why regrouping is refused."""
    state = Run().state(flat=True)
    state["optimizer"]["param_groups.head.bias.lr"] = 7.0
    dcp.save(state, checkpoint_id="run", no_dist=True)
    assert 7 not in Run(steps=0).load_distributed("run", flat=True).rates


@either_form
def test_regrouping_is_refused_with_code_that_does_it(flat):
    Run().save_distributed(flat=flat)
    with pytest.raises(WouldNotHold) as refusal:
        explorer.edit("run", "out", lr_mult={"head.bias": 5})
    resumed = Run(steps=0).load_distributed("run", flat)
    exec(refusal.value.code, vars(resumed).copy())
    assert resumed.trained().rates == [0.01 * 0.85, 0.02 * 0.85, 0.05 * 0.85]
    assert resumed.optimizer.param_groups[2]["params"][0] is resumed.model.head.bias


def test_a_buffer_that_the_script_lacks_is_refused():
    Run().save_distributed()
    with pytest.raises(WouldNotHold, match="pass over max_exp_avg_sq"):
        explorer.edit("run", "out", set={"amsgrad": True})


def test_new_milestones_are_refused():
    run = Run()
    run.scheduler = torch.optim.lr_scheduler.MultiStepLR(run.optimizer, [5])
    run.save_distributed()
    with pytest.raises(WouldNotHold, match=r"Counter\(\{5: 1, 9: 1\}\)"):
        explorer.edit("run", "out", set={"milestones": [5, 9]})


def test_a_renamed_weight_is_loaded_under_its_new_name():
    dcp.save({"model": {"old": torch.arange(3.0)}}, checkpoint_id="run", no_dist=True)
    opened = explorer.open("run")
    for path, contents in opened.scatter({"model": {"new": opened["model/old"]}}).items():
        rewritten = rewritten_file(contents, path)
        content = bytearray()
        rewritten.target.write(rewritten, content.extend)
        path.write_bytes(content)
    state = {"model": {"new": torch.zeros(3)}}
    dcp.load(state, checkpoint_id="run", no_dist=True)
    assert state["model"]["new"].tolist() == [0, 1, 2]


def test_a_flattened_optimizer_is_the_plain_one():
    Run().save_distributed("plain").save_distributed("flat", flat=True)
    assert explorer.diff("flat", "plain").same


def test_flattened_groups_with_the_same_settings_are_told_apart_by_the_models_order():
    Run(groups=by_dimensions).save_distributed(flat=True)
    assert group_sizes("run") == [3, 5]


def test_flattened_groups_that_cannot_be_told_apart_are_edited_together():
    Run(groups=two_groups).save_distributed(flat=True)
    explorer.edit("run", "out", peak_lr=0.1)
    assert Run(steps=0, groups=two_groups).load_distributed("out", True).trained().rates == [0.1 * 0.85] * 2


def test_flattened_groups_that_cannot_be_told_apart_are_not_edited_apart():
    Run(groups=two_groups).save_distributed(flat=True)
    with pytest.raises(Refused, match="only be edited together"):
        explorer.edit("run", "out", lr_mult={"0": 2})


@pytest.fixture
def an_index_each():
    for rank in range(2):
        state = Run().state(flat=False)
        state["optimizer"]["param_groups"][0]["lr"] += rank
        with as_rank(rank, (2,)):
            dcp.save(state, checkpoint_id="run", use_collectives=False)


def test_indexes_of_ranks_with_different_rates_are_an_error(an_index_each, ckpt):
    assert "Rank 0 has 0.009, and rank 1 has 1.009" in ckpt("check", "run", status=1).out


def test_an_edit_reaches_the_index_of_every_rank(an_index_each):
    explorer.edit("run", "out", lr_now=0.5)
    assert explorer.open("out/__1.metadata")["optimizer/param_groups/0/lr"] == 0.5


def test_an_edit_reaches_the_scheduler_that_lightning_saves_apart():
    state = Run().state(flat=False)
    dcp.save(
        {"state_dict": state["model"], "optimizer_0": state["optimizer"]}, checkpoint_id="run", no_dist=True
    )
    torch.save({"lr_schedulers": [state["scheduler"]], "pytorch-lightning_version": "2.6"}, "run/meta.pt")
    explorer.edit("run", "out", peak_lr=0.1)
    assert torch.load("out/meta.pt")["lr_schedulers"][0]["base_lrs"] == [0.1, 0.2]
    assert explorer.open("out")["optimizer_0/param_groups/0/initial_lr"] == 0.1


@pytest.fixture
def accelerates():
    state = Run().state(flat=False)
    dcp.save({"model": state["model"]}, checkpoint_id="run/pytorch_model_fsdp_0", no_dist=True)
    dcp.save({"optimizer": state["optimizer"]}, checkpoint_id="run/optimizer_0", no_dist=True)
    torch.save(state["scheduler"], "run/scheduler.pt")
    Path("run/trainer_state.json").write_text('{"global_step": 2, "log_history": []}')


def test_a_trainers_folder_is_edited_in_its_subfolder_and_its_scheduler(accelerates):
    explorer.edit("run", "out", peak_lr=0.1)
    assert explorer.open("out/optimizer_0")["optimizer/param_groups/0/initial_lr"] == 0.1
    assert torch.load("out/scheduler.pt")["base_lrs"] == [0.1, 0.2]


def test_a_trainers_subfolder_is_not_edited_without_its_scheduler(accelerates):
    with pytest.raises(Refused, match="Give their folder"):
        explorer.edit("run/optimizer_0", "out", peak_lr=0.1)


def test_a_trainers_folder_without_an_index_is_an_error(accelerates, ckpt):
    Path("run/optimizer_0/.metadata").unlink()
    assert "lacks .metadata" in ckpt("check", "run", status=1).out


@needs_runs
@pytest.mark.parametrize("name", ["step2", "step4", "titan"])
def test_a_sample_equals_its_truth(name):
    assert explorer.diff(RUNS / "fsdp" / name, RUNS / f"fsdp/{name}.truth.pt").same
