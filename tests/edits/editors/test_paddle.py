"""A .pdopt takes the edits that would last, and refuses the others with code that works."""

import paddle
import pytest
from paddle.optimizer import lr as paddle_lr

import explorer
from tests.training.runs import paddle_run


def test_paddle_multipliers_are_refused_with_code_that_works():
    model, _ = paddle_run(0.1)
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit("x.pdopt", "y.pdopt", lr_mult={"0.*": 0.5})
    scope = {"model": model}
    exec(refusal.value.code, scope)
    before = model[0].bias.numpy()
    paddle.optimizer.SGD(0.1, parameters=scope["param_groups"]).step()
    assert model[0].bias.numpy() == pytest.approx(before - 0.05 * model[0].bias.grad.numpy(), abs=1e-6)


def test_a_rate_that_a_paddle_scheduler_would_recompute_is_refused():
    paddle_run(paddle.optimizer.lr.StepDecay(0.1, 5))
    with pytest.raises(explorer.WouldNotHold, match="base_lr"):
        explorer.edit("x.pdopt", "y.pdopt", base_lr=0.01)


def test_paddles_plateau_scheduler_goes_on_from_an_edited_rate():
    plateau = paddle.optimizer.lr.ReduceOnPlateau(0.1)
    _, optimizer = paddle_run(plateau)
    explorer.edit("x.pdopt", "y.pdopt", base_lr=0.01)
    optimizer.set_state_dict(paddle.load("y.pdopt"))
    plateau.step(1.0)
    assert optimizer.get_lr() == pytest.approx(0.01)


def test_a_paddle_reset_after_a_new_rate_clears_only_the_selected_parameters():
    _, optimizer = paddle_run(paddle.optimizer.lr.ReduceOnPlateau(0.1))
    explorer.edit("x.pdopt", "y.pdopt", base_lr=0.01, reset_momentum="1.*")
    optimizer.set_state_dict(paddle.load("y.pdopt"))
    velocities = [value for key, value in optimizer.state_dict().items() if "velocity" in key]
    assert [bool(value.numpy().any()) for value in velocities] == [True, True, False, False]


PADDLE_SCHEDULERS = {
    "warm-up": lambda: paddle_lr.LinearWarmup(paddle_lr.CosineAnnealingDecay(0.1, 20, 0.01), 5, 0.001, 0.1),
    "piecewise": lambda: paddle_lr.PiecewiseDecay([4, 8], [0.1, 0.05, 0.01]),
    "one cycle": lambda: paddle_lr.OneCycleLR(0.1, 30),
    "linear": lambda: paddle_lr.LinearLR(0.1, 9),
    "constant": lambda: 0.1,
}


def paddle_steps(optimizer, weight, count, scheduler=None):
    """How far each step moves a weight whose gradient is 1."""
    moves = []
    for _ in range(count):
        before = weight.numpy().ravel()[0]
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        moves.append(float(before - weight.numpy().ravel()[0]))
        if isinstance(scheduler, paddle_lr.LRScheduler):
            scheduler.step()
    return moves


@pytest.mark.parametrize("name", PADDLE_SCHEDULERS)
def test_the_code_offered_for_a_paddle_rate_scales_every_later_step(name):
    runs = []
    for _ in range(2):
        scheduler, weight = PADDLE_SCHEDULERS[name](), paddle.nn.Linear(1, 1).bias
        optimizer = paddle.optimizer.Momentum(scheduler, 0.0, parameters=[weight])
        paddle_steps(optimizer, weight, 3, scheduler)
        runs.append((optimizer, weight, 9, scheduler))
    paddle.save(optimizer.state_dict(), "x.pdopt")
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit("x.pdopt", "y.pdopt", lr_now=optimizer.get_lr() / 4)
    exec(refusal.value.code, {"optimizer": optimizer, "scheduler": scheduler})
    assert paddle_steps(*runs[1]) == pytest.approx([move / 4 for move in paddle_steps(*runs[0])], rel=1e-3)


@pytest.mark.parametrize(
    "kind", ["Momentum", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSProp", "NAdam"]
)
def test_reset_paddle_parameters_step_like_new_ones(kind):
    def build():
        with paddle.utils.unique_name.guard():
            model = paddle.nn.Linear(1, 1)
            model.bias.set_value(paddle.zeros([1]))
            settings = {"beta2": 0.98} if "Adam" in kind else {}
            optimizer = getattr(paddle.optimizer, kind)(0.1, parameters=[model.bias], **settings)
            return optimizer, model.bias, paddle_steps(optimizer, model.bias, 4)

    optimizer, weight, fresh = build()
    paddle.save(optimizer.state_dict(), "x.pdopt")
    explorer.edit("x.pdopt", "y.pdopt", reset_momentum="*")
    optimizer.set_state_dict(paddle.load("y.pdopt"))
    weight.set_value(paddle.zeros([1]))
    assert paddle_steps(optimizer, weight, 4) == pytest.approx(fresh, rel=1e-5)


def test_layer_wise_decay_for_paddle_is_code_that_resumes_with_those_rates():
    def blocks():
        with paddle.utils.unique_name.guard():
            nn = paddle.nn
            return nn.Sequential(*(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3)) for _ in range(4)))

    def step(model, optimizer):
        before = [one.numpy() for one in model.parameters()]
        sum(one.sum() for one in model.parameters() if one.trainable).backward()
        with paddle.utils.unique_name.guard():
            optimizer.step()
        return [(old - one.numpy()).mean() for old, one in zip(before, model.parameters(), strict=True)]

    model = blocks()
    step(model, optimizer := paddle.optimizer.Momentum(0.1, 0.9, model.parameters()))
    paddle.save(model.state_dict(), "x.pdparams")
    paddle.save(optimizer.state_dict(), "x.pdopt")
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit("x.pdopt", "y.pdopt", layer_decay=0.5, lr_mult={"@norm": 3})
    exec(refusal.value.code, scope := {"model": blocks()})
    resumed = paddle.optimizer.Momentum(0.1, 0.9, scope["param_groups"])
    resumed.set_state_dict(paddle.load("x.pdopt"))
    wanted = [0.19 * 0.5**depth * own for depth in (3, 2, 1, 0) for own in (1, 1, 3, 3, 0, 0)]
    assert step(scope["model"], resumed) == pytest.approx(wanted, rel=1e-4)
