"""Other libraries' optimizers are named, explained and measured, and edits hold in them."""

import copy
import importlib

import pytest
import torch

import explorer
from explorer.training.optimizers.discovery import optimizers
from tests.support import RUNS, assert_same, needs_runs, save_run, train

pytestmark = pytest.mark.filterwarnings("ignore")
frameworks = pytest.mark.frameworks

SAMPLES = {
    "optimizers/bnb_adamw8.pt": "bitsandbytes 8-bit AdamW",
    "optimizers/bnb_adamw32.pt": "bitsandbytes AdamW",
    "optimizers/bnb_lion8.pt": "bitsandbytes 8-bit Lion",
    "optimizers/ao_adamw4.pt": "torchao 4-bit Adam",
    "optimizers/lion.pt": "Lion",
    "optimizers/prodigy.pt": "Prodigy",
    "optimizers/schedulefree.pt": "schedule-free AdamW",
    "optimizers/adafactor_relative.pt": "transformers' Adafactor",
    "hf_trainer/adamw_torch_8bit/checkpoint-4/optimizer.pt": "torchao Adam or AdamW",
}


def title_of(path):
    with explorer.open(path) as checkpoint:
        return optimizers(checkpoint)[0].title


@needs_runs
@pytest.mark.parametrize("sample", SAMPLES)
def test_samples_are_named(sample):
    assert title_of(RUNS / sample) == SAMPLES[sample]


@needs_runs
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_setting_and_buffer_of_a_sample_is_explained(sample):
    (optimizer,) = explorer.info(RUNS / sample).optimizers
    meanings = optimizer["meanings"] | optimizer["buffers"]
    assert [key for key, meaning in meanings.items() if not meaning or "torch's own" in meaning] == []


@needs_runs
@pytest.mark.parametrize(
    ("sample", "setting"),
    [
        ("bnb_adamw8", {"alpha": 1}),
        ("prodigy", {"slice_p": 2}),
        ("schedulefree", {"train_mode": False}),
        ("schedulefree", {"betas": "0.8,0.999"}),
        ("adafactor_fixed", {"beta1": 0.9}),
        ("adafactor_relative", {"relative_step": False}),
    ],
)
def test_a_setting_that_would_be_ignored_or_misread_is_refused(sample, setting):
    with pytest.raises(explorer.Refused, match=r"never reads|misread|ignores lr"):
        explorer.edit(RUNS / f"optimizers/{sample}.pt", "out.pt", set=setting)


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """torchao compiles its step for each shape, which takes minutes."""
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


def build(name, model, groups=None, **settings):
    module, _, kind = name.rpartition(".")
    library = importlib.import_module(module)
    if hasattr(library, "GlobalOptimManager"):
        # A Trainer leaves its embeddings' positions at 32 bits for every later optimizer of the process.
        library.GlobalOptimManager.get_instance().initialize()
    optimizer = getattr(library, kind)(groups or model.parameters(), **settings)
    if hasattr(optimizer, "train"):
        optimizer.train()
    return optimizer


def trained(name, steps=3, **settings):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 68), torch.nn.Linear(68, 4))
    optimizer = build(name, model, **settings)
    train(model, optimizer, steps)
    return model, optimizer


def moves(model, optimizer, scheduler=None, steps=1):
    before = copy.deepcopy(list(model.parameters()))
    train(model, optimizer, steps, scheduler, seed=9)
    return [(new - old).norm().item() for old, new in zip(before, model.parameters(), strict=True)]


def saved_optimizer(path):
    return torch.load(path, weights_only=False)["optimizer"]


ADAFACTOR = "transformers.optimization.Adafactor"
STEPPING = {
    "bitsandbytes.optim.AdamW8bit": {"lr": 0.01, "weight_decay": 0},
    "bitsandbytes.optim.Adam32bit": {"lr": 0.01},
    "bitsandbytes.optim.Lion8bit": {"lr": 0.01},
    "bitsandbytes.optim.SGD8bit": {"lr": 0.01, "momentum": 0.9},
    "torchao.optim.AdamW8bit": {"lr": 0.01, "weight_decay": 0},
    "torchao.optim.Adam4bit": {"lr": 0.01},
    "torchao.optim.AdamWFp8": {"lr": 0.01, "weight_decay": 0},
    "lion_pytorch.Lion": {"lr": 0.01},
    ADAFACTOR: {"lr": 0.01, "relative_step": False},
}
OTHERS = {
    "bitsandbytes.optim.RMSprop8bit": "bitsandbytes 8-bit RMSprop",
    "bitsandbytes.optim.Adagrad8bit": "bitsandbytes 8-bit Adagrad",
    "bitsandbytes.optim.AdEMAMix32bit": "bitsandbytes AdEMAMix",
    "bitsandbytes.optim.LAMB32bit": "unknown optimizer",
    "schedulefree.RAdamScheduleFree": "schedule-free RAdam",
    "schedulefree.SGDScheduleFree": "schedule-free SGD",
    "schedulefree.AdamWScheduleFreeReference": "schedule-free AdamW",
}


@frameworks
@pytest.mark.parametrize("name", OTHERS)
def test_variants_are_named(name):
    assert title_of(save_run("in.pth", *trained(name))) == OTHERS[name]


@frameworks
@pytest.mark.parametrize(
    ("name", "settings"),
    [*STEPPING.items(), (ADAFACTOR, {}), (ADAFACTOR, {"warmup_init": True}), (ADAFACTOR, {"beta1": 0.9})],
)
def test_the_update_size_is_that_of_the_last_real_step(name, settings):
    model, optimizer = trained(name, **settings)
    moved = moves(model, optimizer)[0]
    layer = explorer.info(save_run("in.pth", model, optimizer), layers=True).optimizers[0]["layers"][0]
    assert layer["update_norm"] == pytest.approx(moved, rel=0.1)


@frameworks
@pytest.mark.parametrize("name", STEPPING)
def test_a_split_group_resumes_at_its_own_scheduled_rate(name):
    def schedule(optimizer):
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 20)

    model, optimizer = trained(name, 0, **STEPPING[name])
    train(model, optimizer, 3, scheduler := schedule(optimizer))
    explorer.edit(save_run("in.pth", model, optimizer, scheduler), "out.pth", lr_mult={"1.*": 0.5})
    resumed = build(name, model, [{"params": layer.parameters()} for layer in model], **STEPPING[name])
    scheduler = schedule(resumed)
    resumed.load_state_dict(saved_optimizer("out.pth"))
    scheduler.load_state_dict(torch.load("out.pth", weights_only=False)["scheduler"])
    train(model, resumed, 2, scheduler)
    assert [float(group["lr"]) for group in resumed.param_groups] == pytest.approx([0.0075, 0.00375])


@frameworks
@pytest.mark.parametrize("name", STEPPING)
def test_a_reset_parameter_steps_like_a_new_one(name):
    model, optimizer = trained(name, **STEPPING[name])
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", reset_momentum="0.weight")
    twin = copy.deepcopy(model)
    optimizer.load_state_dict(saved_optimizer("out.pth"))
    assert moves(model, optimizer, steps=2)[0] == moves(twin, build(name, twin, **STEPPING[name]), steps=2)[0]


@frameworks
@pytest.mark.parametrize("name", [name for name in STEPPING if name.endswith(("8bit", "4bit", "Fp8"))])
def test_state_that_was_written_as_float32_resumes_with_the_same_step(name):
    model, optimizer = trained(name, **STEPPING[name])
    explorer.export(save_run("in.pth", model, optimizer), "out.pth", dtype="float32")
    resumed = build(name, twin := copy.deepcopy(model), **STEPPING[name])
    resumed.load_state_dict(torch.load("out.pth")["optimizer"])
    assert moves(twin, resumed) == pytest.approx(moves(model, optimizer), rel=1e-3)


@frameworks
@pytest.mark.parametrize("variant", ["AdamWScheduleFree", "RAdamScheduleFree", "SGDScheduleFree"])
def test_eval_weights_are_those_that_eval_gives(variant):
    model, optimizer = trained(f"schedulefree.{variant}", 8, lr=0.01)
    explorer.export(save_run("in.pth", model, optimizer), "out.pth", eval_weights=True)
    optimizer.eval()
    assert_same(torch.load("out.pth"), torch.load(save_run("truth.pth", model, optimizer)))


@needs_runs
def test_the_samples_eval_weights_equal_its_truth():
    explorer.export(RUNS / "optimizers/schedulefree.pt", "out.pth", eval_weights=True, weights_only=True)
    assert_same(torch.load("out.pth"), torch.load(RUNS / "optimizers/schedulefree.truth.pt"))


@needs_runs
def test_eval_weights_need_a_schedule_free_optimizer():
    with pytest.raises(explorer.Refused, match="holds none"):
        explorer.export(RUNS / "optimizers/lion.pt", "out.pth", eval_weights=True)


@frameworks
@pytest.mark.parametrize("optim", ["adamw_bnb_8bit", "adamw_torch_8bit", "adafactor", "schedule_free_adamw"])
def test_the_trainer_resumes_an_edited_folder_at_the_new_rates(optim):
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

    rates = []

    class Watch(TrainerCallback):
        def on_pre_optimizer_step(self, *_, optimizer, **__):
            rates.append([float(group["lr"]) for group in optimizer.param_groups])

    def run(folder, resumed=None):
        torch.manual_seed(0)
        sizes = {"vocab_size": 32, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
        model = LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=1))
        quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
        args = TrainingArguments(folder, max_steps=5, save_steps=2, learning_rate=0.01, optim=optim, **quiet)
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, 32, (48, 8))]
        Trainer(model, args, train_dataset=rows, callbacks=[Watch()]).train(resume_from_checkpoint=resumed)

    run("run")
    explorer.edit("run/checkpoint-2", "edited", peak_lr=0.001)
    run("again", "edited")
    assert rates[5:] == [pytest.approx([rate / 10 for rate in step]) for step in rates[2:5]]
