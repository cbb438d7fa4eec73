"""Trains with a real trainer, and resumes from its checkpoint after each harm to it.

Run as a script, it does so under DeepSpeed, and saves the outcomes as JSON.
"""

import json
import re
import sys
from pathlib import Path

import torch

import explorer
from tests.analysis.harms import each_harm

STEPS = 6


def _model():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    sizes = {"vocab_size": 11, "n_positions": 4, "n_embd": 4, "n_layer": 1, "n_head": 1}
    return GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=0, **sizes, **no_dropout))


def _weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def with_trainer(run, resumed=None, lora=False, **arguments):
    from transformers import Trainer, TrainingArguments

    model = _model()
    if lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True))
    settings = {
        "max_steps": STEPS,
        "save_steps": 2,
        "save_strategy": "no" if resumed else "steps",
        "logging_steps": 1,
        "learning_rate": 0.01,
        "optim": "adamw_torch",
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": 2,
        "use_cpu": "deepspeed" not in arguments,
        "dataloader_pin_memory": False,
        "disable_tqdm": True,
        "report_to": [],
    }
    tokens = torch.randint(11, (20, 4), generator=torch.Generator().manual_seed(0))
    data = [{"input_ids": row, "labels": row} for row in tokens]
    trainer = Trainer(model, TrainingArguments(str(run), **settings | arguments), train_dataset=data)
    trainer.train(resume_from_checkpoint=resumed and str(resumed))
    return _weights(model)


def with_accelerate(run, resumed=None):
    from accelerate import Accelerator
    from accelerate.utils import ProjectConfiguration

    project = ProjectConfiguration(str(run), automatic_checkpoint_naming=True)
    accelerator = Accelerator(cpu=True, project_config=project)
    model = _model()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STEPS)
    model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
    accelerator.register_for_checkpointing(torch.nn.Linear(1, 1))
    if resumed:
        accelerator.load_state(None if resumed is True else str(resumed))
    for step in range(scheduler.scheduler.last_epoch, STEPS):
        tokens = torch.tensor([[1, 2, step, 4]])
        accelerator.backward(model(tokens, labels=tokens).loss)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        if not resumed and step in (1, 3):
            accelerator.save_state()
    return _weights(model)


def outcomes(train, last, earlier, wanted=".*"):
    """For each harm: what `check` answers, and whether a resume ends where the unbroken run did."""
    expected = train()

    def outcome():
        answer = explorer.check(last).resume["answer"]
        try:
            return answer, torch.equal(train(last), expected)
        except Exception:
            return answer, False

    harms = (f"{name} {harm}" for name, harm in each_harm(last, earlier))
    return {"unharmed": outcome()} | {harm: outcome() for harm in harms if re.fullmatch(wanted, harm)}


if __name__ == "__main__":
    import deepspeed

    torch.distributed.init_process_group("gloo")
    deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
    folder = Path(sys.argv[1])
    config = {
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000},
    }
    found = outcomes(
        lambda resumed=None: with_trainer(folder, resumed, deepspeed=config),
        folder / "checkpoint-4",
        folder / "checkpoint-2",
        # Each resume takes seconds.
        r"(latest|scheduler.pt|.*optim_states.pt) (removed|swapped)|model.safetensors halved",
    )
    (folder / "outcomes.json").write_text(json.dumps(found))
