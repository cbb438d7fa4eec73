"""A scheduler's kind comes from its own keys, whatever trainer saved it."""

import pytest

import explorer
from explorer.training.schedulers.discovery import schedulers
from tests.training.runs import saved
from tests.training.schedules import ALL, save_after


@pytest.mark.parametrize(
    ("fields", "kind", "target"),
    [
        ({"base_lrs": [0.1], "last_epoch": 1, "gamma": 0.5}, "ExponentialLR", "lr"),
        ({"base_lrs": [0.1], "last_epoch": 1, "wobble": 2}, "custom scheduler", "lr"),
        ({"base_values": [0.9], "last_step": 1, "param_name": "momentum"}, "mmengine scheduler", "momentum"),
        ({"base_values": [0.1], "param_group_field": "lr"}, "timm scheduler", "lr"),
    ],
)
def test_each_librarys_scheduler_is_known_without_its_trainer(fields, kind, target):
    with explorer.open(saved({"scheduler": fields})) as checkpoint:
        assert [(one.kind, one.target) for one in schedulers(checkpoint)] == [(kind, target)]


def test_a_config_with_a_list_of_rates_is_no_scheduler():
    with explorer.open(saved({"config": {"base_lrs": [0.1]}})) as checkpoint:
        assert schedulers(checkpoint) == []


def test_a_composite_holds_the_schedulers_inside_it():
    with explorer.open(save_after(1, ALL["Chained"])) as checkpoint:
        (chain,) = schedulers(checkpoint)
        assert [one.kind for one in chain.with_nested] == ["ChainedScheduler", "LinearLR", "ExponentialLR"]
