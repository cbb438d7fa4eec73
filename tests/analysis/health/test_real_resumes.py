"""`check` says yes exactly where the real trainer resumes, and ends as the unbroken run did."""

import json
from functools import partial
from pathlib import Path

import pytest

from tests.analysis.health import resuming_trainers
from tests.analysis.health.resuming_trainers import outcomes, with_accelerate, with_trainer
from tests.ranks import run_ranks
from tests.support import PROJECT

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def fresh_accelerator():
    """accelerate keeps its state for the whole process."""
    from accelerate.state import AcceleratorState

    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def misjudged(found):
    return [harm for harm, (answer, is_exact) in found.items() if (answer == "yes") != is_exact]


# Weights carry no step, so those of another save pass.


@pytest.mark.parametrize(("lora", "weights"), [(False, "model"), (True, "adapter_model")])
def test_the_trainer(lora, weights):
    found = outcomes(partial(with_trainer, "run", lora=lora), "run/checkpoint-4", "run/checkpoint-2")
    assert misjudged(found) == [f"{weights}.safetensors swapped"]


def test_accelerate():
    saves = "run/checkpoints/checkpoint_1", "run/checkpoints/checkpoint_0"
    assert misjudged(outcomes(partial(with_accelerate, "run"), *saves)) == ["model.safetensors swapped"]


def test_the_trainer_under_deepspeed():
    run_ranks(resuming_trainers.__file__, 1, "run", DS_ACCELERATOR="cpu", PYTHONPATH=str(PROJECT))
    assert misjudged(json.loads(Path("run/outcomes.json").read_text())) == []
