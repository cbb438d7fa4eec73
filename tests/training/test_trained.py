import pytest
import torch

from explorer.api import opening
from explorer.training.trained import training_of


def model():
    return torch.nn.Sequential(
        torch.nn.Linear(2, 3, bias=False), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 4)
    )


def states_after_a_step(path, net, optimizer):
    net(torch.randn(5, 2)).sum().backward()
    optimizer.step()
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict()}, path / "last.pth")
    found = training_of(opening.open(path / "last.pth"))
    return [found.get(f"model/{key}") for key in ("0.weight", "1.running_mean", "2.weight")]


def test_a_weight_that_no_optimizer_holds_is_frozen(tmp_path):
    net = model()
    optimizer = torch.optim.AdamW(net[1:].parameters())
    assert states_after_a_step(tmp_path, net, optimizer) == ["frozen", "buffer", "trained"]


def test_a_held_weight_without_a_gradient_is_idle(tmp_path):
    net = model()
    net[0].requires_grad_(False)
    assert states_after_a_step(tmp_path, net, torch.optim.AdamW(net.parameters()))[0] == "idle"


@pytest.mark.parametrize(("rate_of_the_rest", "state"), [(0.1, "frozen"), (0, "trained")])
def test_a_rate_of_zero_freezes_unless_the_schedule_has_ended(tmp_path, rate_of_the_rest, state):
    net = model()
    groups = [{"params": net[0].parameters()}, {"params": net[1:].parameters(), "lr": rate_of_the_rest}]
    assert states_after_a_step(tmp_path, net, torch.optim.AdamW(groups, lr=0))[0] == state


def test_an_optimizer_without_state_shows_nothing(tmp_path):
    net = model()
    assert states_after_a_step(tmp_path, net, torch.optim.SGD(net.parameters())) == [None, "buffer", None]
