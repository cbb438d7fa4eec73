"""Training arguments in a diff."""

import explorer
from tests.training.run.test_settings import Schedule, save_arguments


def changed(before, after):
    found = explorer.diff(save_arguments("a", **before), save_arguments("b", **after))
    return [(one["b"], one["old"], one["new"]) for one in found["values"]]


def test_a_changed_enum_is_reported_by_its_name_and_values():
    found = changed({"schedule": Schedule.LINEAR}, {"schedule": Schedule.COSINE})
    assert found == [("training_args.bin/schedule", "linear", "cosine")]


def test_a_changed_secret_is_reported_without_its_values():
    found = changed({"hub_token": "one"}, {"hub_token": "two"})
    assert found == [("training_args.bin/hub_token", "(hidden)", "(hidden)")]


def test_a_long_value_is_named_in_the_summary_and_not_cut():
    found = explorer.diff(save_arguments("a", seed=1), save_arguments("b", seed=1, tags=["a long word"] * 9))
    assert found.summary.endswith("Only in B: training_args.bin/tags.")
