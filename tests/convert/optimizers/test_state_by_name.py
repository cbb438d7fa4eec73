"""Converted optimizer state reaches the layer of its name, or loading fails."""

from collections import OrderedDict

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from paddle.utils.unique_name import guard
from safetensors.torch import save_file
from torch import nn as tn

import explorer
from tests.convert.runs import (
    assert_agree,
    built_by,
    save_paddle_run,
    step,
)
from tests.support import save_run, train


def in_torch(names="ab"):
    return tn.ModuleDict({name: tn.Linear(4, 4) for name in names})


def in_paddle(names="ab"):
    return pn.LayerDict({name: pn.Linear(4, 4) for name in names})


def torch_run(named=True, model=None):
    ours = model or in_torch()
    optimizer = torch.optim.Adam(ours.named_parameters() if named else ours.parameters(), 0.01)
    step(range(3), ours, optimizer)
    save_run("in.pth", ours, optimizer)
    return ours, optimizer


def paddle_run(stem="in", names="ab"):
    theirs = in_paddle(names)
    optimizer = paddle.optimizer.Adam(0.01, parameters=theirs.parameters())
    step(range(3), in_torch(), None, theirs, optimizer)
    save_paddle_run(stem, theirs, optimizer)
    return theirs, optimizer


def loaded_plainly_in_paddle(theirs, stem="out"):
    optimizer = paddle.optimizer.Adam(0.01, parameters=theirs.parameters())
    theirs.set_state_dict(paddle.load(f"{stem}.pdparams"))
    optimizer.set_state_dict(paddle.load(f"{stem}.pdopt"))
    return optimizer


def loaded_plainly_in_torch(ours):
    saved, optimizer = torch.load("out.pth"), torch.optim.Adam(ours.parameters())
    ours.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return optimizer


def assert_training_agrees(ours, optimizer, theirs, paddle_optimizer):
    step(range(3, 6), ours, optimizer, theirs, paddle_optimizer)
    assert_agree(ours, theirs, 1e-6)


def test_our_code_resumes_a_paddle_model_that_declares_its_layers_in_another_order():
    ours, optimizer = torch_run()
    code, theirs = explorer.export("in.pth", "out.pdparams").plan.code, in_paddle("ba")
    assert_training_agrees(ours, optimizer, theirs, built_by(code, theirs))


def test_our_code_resumes_a_torch_model_that_declares_its_layers_in_another_order():
    theirs, paddle_optimizer = paddle_run()
    code, ours = explorer.export("in.pdparams", "out.pth", set={"lr": 0.01}).plan.code, in_torch("ba")
    assert_training_agrees(ours, built_by(code, ours), theirs, paddle_optimizer)


def test_plain_loading_in_paddle_fails_where_layers_could_be_mixed_up():
    ours, _ = torch_run()
    explorer.export("in.pth", "out.pdparams")
    theirs = in_paddle("ba")
    with pytest.raises(AssertionError, match="should in state dict"):
        step(range(1), ours, None, theirs, loaded_plainly_in_paddle(theirs))


@pytest.mark.filterwarnings("ignore:Skip loading for a")
def test_plain_loading_in_paddle_fails_where_a_dropped_layer_would_take_the_state():
    ours, _ = torch_run()
    explorer.export("in.pth", "out.pdparams", drop="a.*")
    theirs = in_paddle()
    with pytest.raises(AssertionError, match="should in state dict"):
        step(range(1), ours, None, theirs, loaded_plainly_in_paddle(theirs))


@pytest.mark.parametrize("like", [None, "sorted.safetensors"])
def test_plain_loading_in_torch_fails_where_layers_could_be_mixed_up(like):
    paddle_run()
    ours = in_torch("ba")
    save_file(ours.state_dict(), "sorted.safetensors")
    explorer.export("in.pdparams", "out.pth", set={"lr": 0.01}, like=like)
    with pytest.raises(ValueError, match="different number of parameter groups"):
        loaded_plainly_in_torch(ours)


def test_a_template_makes_plain_loading_in_paddle_right():
    ours, optimizer = torch_run()
    paddle.save((theirs := in_paddle("ba")).state_dict(), "like.pdparams")
    explorer.export("in.pth", "out.pdparams", like="like.pdparams")
    assert_training_agrees(ours, optimizer, theirs, loaded_plainly_in_paddle(theirs))


def test_a_template_makes_plain_loading_in_torch_right():
    theirs, paddle_optimizer = paddle_run()
    torch.save((ours := in_torch("ba")).state_dict(), "like.pth")
    explorer.export("in.pdparams", "out.pth", set={"lr": 0.01}, like="like.pth")
    assert_training_agrees(ours, loaded_plainly_in_torch(ours), theirs, paddle_optimizer)


def test_our_own_output_is_no_template_for_paddles_numbering():
    ours, _ = torch_run()
    explorer.export("in.pth", "like.pdparams", weights_only=True)
    explorer.export("in.pth", "out.pdparams", like="like.pdparams")
    theirs = in_paddle("ba")
    with pytest.raises(AssertionError, match="should in state dict"):
        step(range(1), ours, None, theirs, loaded_plainly_in_paddle(theirs))


def test_layers_that_cannot_be_mixed_up_load_plainly_both_ways():
    ours, _ = torch_run(model=tn.Sequential(tn.Linear(4, 6), tn.Linear(6, 6)))
    explorer.export("in.pth", "out.pdparams")
    explorer.export("out.pdparams", "out.pth", set={"lr": 0.01})
    theirs = pn.Sequential(pn.Linear(4, 6), pn.Linear(6, 6))
    assert_training_agrees(ours, loaded_plainly_in_torch(ours), theirs, loaded_plainly_in_paddle(theirs))


def torch_twin(layer):
    """A torch module with the parameters of a Paddle one, under the same names and in the same order."""
    if isinstance(layer, pn.Conv2D):
        outputs, inputs, *kernel = layer.weight.shape
        return tn.Conv2d(inputs, outputs, kernel, bias=False)
    if isinstance(layer, pn.BatchNorm2D):
        return tn.BatchNorm2d(*layer.weight.shape)
    if isinstance(layer, pn.Linear):
        return tn.Linear(*layer.weight.shape)
    return tn.Sequential(OrderedDict((name, torch_twin(child)) for name, child in layer.named_children()))


@pytest.mark.parametrize("like", [None, pytest.param("like.pdparams", marks=pytest.mark.large)])
def test_state_reaches_every_layer_of_paddles_resnet18(like):
    theirs = paddle.vision.models.resnet18(num_classes=3)
    paddle.save(theirs.state_dict(), "like.pdparams")
    ours = torch_twin(theirs)
    optimizer = torch.optim.SGD(ours.parameters(), 0.1, 0.9)
    step(range(1), ours, optimizer)
    code = explorer.export(save_run("in.pth", ours, optimizer), "out.pdparams", like=like).plan.code
    step(range(1, 2), ours, optimizer, theirs, built_by(code, theirs))
    assert_agree(ours, theirs, 1e-6)


def test_our_code_leaves_out_what_the_torch_optimizer_did_not_train():
    ours = in_torch()
    optimizer = torch.optim.Adam(ours["a"].named_parameters("a"), 0.01)
    step(range(3), ours, optimizer)
    code, theirs = explorer.export(save_run("in.pth", ours, optimizer), "out.pdparams").plan.code, in_paddle()
    assert_training_agrees(ours, optimizer, theirs, built_by(code, theirs))


def test_our_code_keeps_the_multipliers_of_groups_beside_a_base_rate_of_zero():
    ours = in_torch()
    groups = [{"params": ours[name].named_parameters(name), "lr": lr} for name, lr in (("a", 0), ("b", 0.01))]
    optimizer = torch.optim.Adam(groups)
    step(range(3), ours, optimizer)
    code, theirs = explorer.export(save_run("in.pth", ours, optimizer), "out.pdparams").plan.code, in_paddle()
    assert_training_agrees(ours, optimizer, theirs, built_by(code, theirs))


def test_our_code_fails_where_the_paddle_model_lacks_a_tie():
    torch_run(model=tied_in_torch())
    with pytest.raises(AssertionError, match="ties weights"):
        built_by(explorer.export("in.pth", "out.pdparams").plan.code, in_paddle())


def tied_in_torch(names="ab"):
    model = in_torch(names)
    model["b"].weight = model["a"].weight
    return model


@pytest.fixture
def tie_converted_back():
    """The tied weight's first moment, and the code that loads it after the way to Paddle and back."""
    ours, optimizer = torch_run(model=tied_in_torch())
    explorer.export("in.pth", "between.pdparams")
    code = explorer.export("between.pdparams", "out.pth", set={"lr": 0.01}).plan.code
    return optimizer.state[ours["a"].weight]["exp_avg"], code


def test_our_code_follows_a_tie_in_torch(tie_converted_back):
    moment, code = tie_converted_back
    reordered = tied_in_torch("ba")
    assert torch.equal(built_by(code, reordered).state[reordered["b"].weight]["exp_avg"], moment)


def test_our_code_fails_where_the_torch_model_lacks_a_tie(tie_converted_back):
    _, code = tie_converted_back
    with pytest.raises(AssertionError, match="ties other weights"):
        built_by(code, in_torch())


def test_two_states_for_a_weight_that_the_template_ties_are_refused():
    paddle_run()
    torch.save(tied_in_torch().state_dict(), "like.pth")
    with pytest.raises(explorer.Refused, match=r"a\.weight and b\.weight"):
        explorer.export("in.pdparams", "out.pth", set={"lr": 0.01}, like="like.pth")


def test_one_optimizer_of_two_models_gives_each_its_own_state():
    encoder, decoder = in_torch("a"), in_torch("a")
    both = tn.ModuleList([encoder, decoder])
    optimizer = torch.optim.SGD(both.parameters(), 0.1, 0.9)
    train(both, optimizer)
    shared = {"encoder": encoder, "decoder": decoder, "optimizer": optimizer}
    torch.save(shared, "in.pth")
    explorer.export("in.pth", "out.pdparams", pick="encoder")
    velocity = paddle.load("out.pdopt")["linear_0.b_0_velocity_0"]
    assert np.array_equal(velocity, optimizer.state[encoder["a"].bias]["momentum_buffer"])


@pytest.mark.parametrize("named", [False, True])
def test_inferred_names_stay_inferred_there_and_back(named):
    torch_run(named)
    there = explorer.export("in.pth", "out.pdparams").plan
    back = explorer.export("out.pdparams", "out.pth", set={"lr": 0.01}).plan
    assert ["was inferred" in str(plan.notes) for plan in (there, back)] == [not named] * 2
    assert ("param_names_inferred" in torch.load("out.pth")["optimizer"]["param_groups"][0]) != named


def test_a_paddle_template_renumbers_a_pair_for_its_script():
    with guard():
        theirs, optimizer = paddle_run()
    paddle.save((other := in_paddle("ba")).state_dict(), "like.pdparams")
    for suffix in ("pdparams", "pdopt"):
        explorer.export(f"in.{suffix}", f"out.{suffix}", like="like.pdparams")
    assert explorer.diff("in.pdparams", "out.pdparams").same
    step(range(3, 6), in_torch(), None, theirs, optimizer)
    step(range(3, 6), in_torch(), None, other, loaded_plainly_in_paddle(other))
    assert np.array_equal(other["a"].weight, theirs["a"].weight)


def test_a_lone_pdopt_takes_its_names_from_a_paddle_template():
    theirs, paddle_optimizer = paddle_run()
    explorer.export("in.pdparams", "weights.pth", weights_only=True)
    (ours := in_torch("ba")).load_state_dict(torch.load("weights.pth"))
    paddle.save(paddle_optimizer.state_dict(), "lone.pdopt")
    code = explorer.export("lone.pdopt", "out.pth", like="in.pdparams", set={"lr": 0.01}).plan.code
    assert list(torch.load("out.pth")) == ["optimizer"]
    assert_training_agrees(ours, built_by(code, ours), theirs, paddle_optimizer)


@pytest.mark.parametrize("out", ["out.pth", "out.pdopt"])
def test_a_lone_pdopt_is_refused_by_a_template_of_other_names(out):
    paddle.save(paddle_run()[1].state_dict(), "lone.pdopt")
    paddle.save(in_paddle().state_dict(), "later.pdparams")
    with pytest.raises(explorer.Refused, match=r"could not be matched|has no place"):
        explorer.export("lone.pdopt", out, like="later.pdparams")


def half_precision_run():
    """Paddle's CPU build makes the masters and the buffers, and then cannot step."""
    theirs = in_paddle().to(dtype="bfloat16")
    optimizer = paddle.optimizer.Adam(0.01, parameters=theirs.parameters(), multi_precision=True)
    optimizer._create_accumulators(paddle.static.default_main_program().global_block(), theirs.parameters())
    state = optimizer.state_dict()
    master = state["master_weights"][theirs["a"].weight.name]
    master.set_value(master + 1e-4)
    paddle.save(theirs.state_dict(), "in.pdparams")
    paddle.save(state, "in.pdopt")
    return master.numpy()


def test_master_weights_become_torchs_weights():
    master = half_precision_run()
    explorer.export("in.pdparams", "out.pth", set={"lr": 0.01, "betas": (0.9, 0.999)})
    assert np.array_equal(torch.load("out.pth")["model"]["a.weight"], master.T)


def test_master_weights_are_renumbered_with_their_state():
    with guard():
        master = half_precision_run()
    paddle.save(in_paddle("ba").to(dtype="bfloat16").state_dict(), "like.pdparams")
    explorer.export("in.pdopt", "out.pdopt", like="like.pdparams")
    moved = paddle.load("out.pdopt")["master_weights"]["linear_1.w_0"]
    assert moved.name == "linear_1.w_0_fp32_master_0"
    assert np.array_equal(moved, master)


def test_a_cast_for_paddle_keeps_the_full_values_as_master_weights():
    ours, _ = torch_run(model=in_torch("a"))
    explorer.export("in.pth", "out.pdparams", dtype="bfloat16")
    assert np.array_equal(paddle.load("out.pdopt")["master_weights"]["linear_0.b_0"], ours["a"].bias.detach())


def test_half_precision_weights_come_back_as_they_were():
    ours = in_torch().bfloat16()
    optimizer = torch.optim.Adam(ours.parameters())
    train(ours, optimizer)
    explorer.export(save_run("in.pth", ours, optimizer), "out.pdparams")
    explorer.export("out.pdparams", "out.pth", set={"lr": 0.01})
    assert torch.load("out.pth")["model"]["a.weight"].dtype == torch.bfloat16
