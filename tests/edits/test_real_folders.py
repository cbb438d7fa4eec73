"""Real accelerate, the Trainer and SpeechBrain resume an edited folder at the new rates."""

import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import explorer
from tests.hugging_face import read_json
from tests.ranks import run_ranks
from tests.support import PROJECT

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("count", [1, 2])
def test_every_rank_of_accelerate_and_the_trainer_resumes_at_the_new_rates(count):
    run_ranks(Path(__file__).with_name("resume_in_accelerate.py"), count, PYTHONPATH=str(PROJECT))
    assert read_json("verdicts.json") == ["yes"] * 4
    assert explorer.check("edited two").summary == "No errors."
    for rank in range(count):
        before, after = read_json(f"rates-{rank}.json")
        for run, factors in {"two": [[2, 2], [1, 3]], "one": 0.5, "trainer": 5}.items():
            np.testing.assert_allclose(after[run], np.array(before[run]) * factors, rtol=1e-12)


@pytest.fixture(scope="module")
def speechbrain():
    # torchaudio has no build for this torch, and checkpoints need none of it.
    sys.modules["torchaudio"] = mock.MagicMock(__version__="2.9.0")
    try:
        import speechbrain.nnet.schedulers

        yield speechbrain
    finally:
        # Its lazy modules would import audio libraries for whoever looks through sys.modules.
        for name in [name for name in sys.modules if name.startswith(("speechbrain", "torchaudio"))]:
            del sys.modules[name]


def speechbrain_rates(speechbrain, name, arguments, epochs):
    schedulers, rates = speechbrain.nnet.schedulers, []
    scheduler = getattr(schedulers, name)(*arguments)

    class Recipe(speechbrain.Brain):
        def compute_forward(self, batch, stage):
            return self.modules.model(batch[0])

        def compute_objectives(self, predictions, batch, stage):
            rates.append(self.optimizer.param_groups[0]["lr"])
            return predictions.sum()

        def on_fit_batch_end(self, batch, outputs, loss, should_step):
            if name in ("WarmCoolDecayLRSchedule", "TriStageLRSchedule"):
                scheduler(self.optimizer, self.optimizer_step)
            elif name not in ("NewBobScheduler", "ReduceLROnPlateau"):
                scheduler(self.optimizer)

        def on_stage_end(self, stage, loss, epoch):
            if name == "NewBobScheduler":
                schedulers.update_learning_rate(self.optimizer, scheduler(epoch)[1])
            elif name == "ReduceLROnPlateau":
                schedulers.update_learning_rate(self.optimizer, scheduler([self.optimizer], epoch, epoch)[1])
            if epoch == 2:
                self.checkpointer.save_checkpoint({"WER": 9.5}, name="two")

    model, counter = torch.nn.Linear(2, 1), speechbrain.utils.epoch_loop.EpochCounter(epochs)
    saved = {"model": model, "lr_annealing": scheduler, "counter": counter}
    recipe = Recipe(
        {"model": model},
        lambda parameters: torch.optim.Adam(parameters, 0.1),
        run_opts={"device": "cpu"},
        checkpointer=speechbrain.utils.checkpoints.Checkpointer("save", saved),
    )
    recipe.fit(counter, torch.utils.data.TensorDataset(torch.ones(2, 2)), progressbar=False)
    return rates


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("NewBobScheduler", [0.1]),
        ("ReduceLROnPlateau", [1e-9, 0.5, 0, 0]),
        ("LinearWarmupScheduler", [0.1, 6, 20]),
        ("WarmAndExpDecayLRSchedule", [0.1, 6, 20]),
        ("WarmCoolDecayLRSchedule", [0.1, 6, 3, 12]),
        ("TriStageLRSchedule", [0.1, 6, 2, 8, 16]),
    ],
)
def test_speechbrain_recovers_at_the_new_rates(speechbrain, name, arguments):
    before = speechbrain_rates(speechbrain, name, arguments, 6)[4:]
    report = explorer.edit("save/CKPT+two", "edited", lr_now=before[0] * 0.3)
    shutil.rmtree("save/CKPT+two")
    Path("edited").rename("save/CKPT+two")
    assert [verdict.holds for verdict in report.plan.edited.verdicts] == ["yes"]
    np.testing.assert_allclose(
        speechbrain_rates(speechbrain, name, arguments, 6), np.array(before) * 0.3, 1e-9
    )


def test_speechbrains_noam_is_refused_as_it_would_overrule_the_rate(speechbrain):
    speechbrain_rates(speechbrain, "NoamScheduler", [0.1, 6], 2)
    with pytest.raises(explorer.WouldNotHold, match="lr_initial"):
        explorer.edit("save/CKPT+two", "edited", lr_now=0.5)
