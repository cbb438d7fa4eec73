"""One rank of real DeepSpeed runs: `real_ranks.py train|resume FOLDER NAME...`.

A name is a case, or a case with a dot and an edit. Each rank notes its state and rates beside FOLDER/NAME.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

STEPS = 3
VOCABULARY = 19
MOMENTS = ("exp_avg", "exp_avg_sq", "momentum_buffer")
WARMUP = {"type": "WarmupLR", "params": {"warmup_num_steps": 2, "warmup_max_lr": 0.01}}
ADAMW = {"type": "AdamW", "params": {"lr": 0.01, "weight_decay": 0.1, "torch_adam": True}}


class Case(NamedTuple):
    stage: int
    dtype: str = "fp32"
    zero: dict | None = None
    config: dict | None = None
    optimizer: str = "AdamW"
    is_scheduled: bool = True
    saves_frozen: bool = True


CASES = {
    "plain0": Case(0),
    "plain1": Case(1),
    "plain2": Case(2),
    "plain3": Case(3, zero={"sub_group_size": 20}),
    "bf16_0": Case(0, "bf16"),
    "bf16_1": Case(1, "bf16", config={"data_types": {"grad_accum_dtype": "fp32"}}),
    "aligned2": Case(2, "bf16", {"parameter_alignment": True}),
    "fp16_2": Case(2, "fp16"),
    "bf16_3": Case(3, "bf16"),
    "round_robin2": Case(2, zero={"round_robin_gradients": True}),
    "elastic2": Case(2, zero={"elastic_checkpoint": True}),
    "offload2": Case(2, zero={"offload_optimizer": {"device": "cpu"}}),
    "offload3": Case(3, zero={"offload_optimizer": {"device": "cpu"}, "offload_param": {"device": "cpu"}}),
    "sgd2": Case(2, optimizer="SGD", is_scheduled=False),
    "sgd3": Case(3, optimizer="SGD", is_scheduled=False),
    "warmup2": Case(2, config={"scheduler": WARMUP}, is_scheduled=False),
    "unfrozen3": Case(3, saves_frozen=False),
    # Under the Hugging Face Trainer.
    "trainer1": Case(1),
    "trainer2": Case(2, config={"optimizer": ADAMW}),
    "trainer3": Case(3),
    "trainer_lora3": Case(3),
}


class Net(nn.Module):
    """Odd sizes force padding. It has a frozen layer, a buffer, a tied head and a lone number."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(VOCABULARY, 5)
        self.frozen = nn.Linear(5, 5).requires_grad_(False)
        self.blocks = nn.Sequential(nn.Linear(5, 11), nn.Tanh(), nn.Linear(11, 5), nn.LayerNorm(5))
        self.head = nn.Linear(5, VOCABULARY, bias=False)
        self.head.weight = self.embed.weight
        self.scale = nn.Parameter(torch.tensor([0.7]))
        self.register_buffer("gain", torch.linspace(0.5, 1.5, 5))

    def forward(self, step):
        """Every rank gets the same batch, so one process can take the same step."""
        ids = torch.randint(0, VOCABULARY, (4,), generator=torch.Generator().manual_seed(step))
        x = self.blocks(self.frozen(self.embed(ids)))
        return nn.functional.cross_entropy((self.head(x * self.gain.to(x.dtype)) * self.scale).float(), ids)


def optimizer_of(net, kind="AdamW"):
    trained = [one for one in net.parameters() if one.requires_grad]
    groups = [
        {"params": [one for one in trained if one.ndim > 1], "weight_decay": 0.1},
        {"params": [one for one in trained if one.ndim == 1 and one is not net.scale], "lr": 0.02},
        {"params": [net.scale], "lr": 0.005},
    ]
    if kind == "SGD":
        return torch.optim.SGD(groups, 0.01, momentum=0.9)
    return torch.optim.AdamW(groups, 0.01, weight_decay=0)


def scheduler_of(optimizer):
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 20)


def config_of(case):
    buckets = {"reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    return {
        "train_micro_batch_size_per_gpu": 4,
        "gradient_clipping": 0.0,
        "bf16": {"enabled": case.dtype == "bf16"},
        "fp16": {"enabled": case.dtype == "fp16", "initial_scale_power": 4},
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
        "zero_optimization": {"stage": case.stage, **buckets, **(case.zero or {})},
        **(case.config or {}),
    }


def engine_of(case):
    import deepspeed

    net = Net()
    scheduler = scheduler_of if case.is_scheduled else None
    optimizer = optimizer_of(net, case.optimizer)
    return deepspeed.initialize(
        model=net, optimizer=optimizer, lr_scheduler=scheduler, config=config_of(case)
    )[0]


def settings_of(engine):
    return [(group["lr"], group["weight_decay"]) for group in engine.optimizer.param_groups]


def step(engine):
    used = settings_of(engine)
    engine.backward(engine(engine.global_steps))
    engine.step()
    return used


def live_state(engine):
    """Each trained parameter's master weights and moments, as DeepSpeed itself gathers them."""
    from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

    wrapper = engine.optimizer
    trained = {name: one for name, one in engine.module.named_parameters() if one.requires_grad}
    if not engine.zero_optimization():
        return {name: {"weight": master} for name, master in _masters_without_zero(wrapper, trained)}
    if getattr(wrapper, "round_robin_gradients", False):  # its own gathering overlooks that order
        return {name: {"weight": one.detach().clone()} for name, one in trained.items()}
    if hasattr(wrapper, "_hp_optimizer_states_linked"):  # it linked later groups before they had state
        wrapper._hp_optimizer_states_linked = False
        wrapper._lazy_init_hp_params_optimizer_state()
    keys = [key for key in MOMENTS if key in next(iter(wrapper.optimizer.state.values()))]
    return {
        name: {"weight": safe_get_full_fp32_param(one).clone()}
        | {key: safe_get_full_optimizer_state(one, key).clone() for key in keys}
        for name, one in trained.items()
    }


def _masters_without_zero(wrapper, trained):
    masters = {}
    for at, group in enumerate(getattr(wrapper, "fp16_groups", ())):
        masters.update(zip(group, wrapper.fp32_groups[at], strict=True))
    return [(name, masters.get(one, one).detach().clone().view(one.shape)) for name, one in trained.items()]


def note(path, value):
    torch.save(value, f"{path}.rank{os.environ['RANK']}")


def train(case, folder):
    engine = engine_of(case)
    for _ in range(STEPS):
        step(engine)
    engine.save_checkpoint(folder, client_state={"epoch": 1}, exclude_frozen_parameters=not case.saves_frozen)
    saved = live_state(engine)
    used = [step(engine)]
    after = live_state(engine)
    note(folder, {"saved": saved, "next": after, "used": [*used, step(engine), step(engine)]})


def resume(case, folder):
    engine = engine_of(case)
    _, client_state = engine.load_checkpoint(folder)
    used = [step(engine)]
    after = live_state(engine)
    note(folder, {"next": after, "used": [*used, step(engine), step(engine)], "epoch": client_state["epoch"]})


def run_trainer(name, folder, checkpoint=None):
    import transformers

    class Notes(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            found["used"].append(settings_of(trainer.model_wrapped))

        def on_save(self, args, state, *_, **__):
            if state.global_step == STEPS:
                found["saved"] = live_state(trainer.model_wrapped)

    found = {"used": []}
    arguments = transformers.TrainingArguments(
        f"{folder}.output" if checkpoint else folder,
        max_steps=2 * STEPS,
        save_steps=STEPS,
        learning_rate=0.01,
        weight_decay=0.1,
        max_grad_norm=0.0,
        per_device_train_batch_size=4,
        optim="adamw_torch",
        report_to=[],
        disable_tqdm=True,
        deepspeed=config_of(CASES[name]),
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 13, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=VOCABULARY, tie_word_embeddings=True, **sizes)
    )
    if "lora" in name:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, VOCABULARY, (96, 6))]
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[Notes()])
    trainer.train(resume_from_checkpoint=checkpoint)
    note(folder, found | {"used": found["used"][-STEPS:]})


def main(job, folder, *names):
    import deepspeed

    # Where there is a compiler, it would take minutes to build a faster all-reduce.
    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
    torch.distributed.init_process_group("gloo")
    deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
    # torch computes in float16 on any processor, if slowly.
    deepspeed.accelerator.get_accelerator().is_fp16_supported = lambda: True
    for name in names:
        case, path = name.partition(".")[0], str(Path(folder, name))
        if case.startswith("trainer"):
            run_trainer(case, path, path if job == "resume" else None)
        else:
            {"train": train, "resume": resume}[job](CASES[case], path)
    # gloo's teardown now and then aborts.
    torch.distributed.barrier()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
