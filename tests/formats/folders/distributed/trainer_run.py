"""One rank of the Hugging Face Trainer under FSDP2. It trains, has a checkpoint edited, and resumes."""

import os
import sys
from pathlib import Path
from unittest import mock

import accelerate.state
import torch
from accelerate import DistributedType
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

import explorer


class CpusAsAccelerators:
    """accelerate turns FSDP on only for a list of accelerators, though torch runs it on CPUs too."""

    MULTI_NEURON = DistributedType.MULTI_CPU

    def __getattr__(self, name):
        return getattr(DistributedType, name)


class Rates(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_pre_optimizer_step(self, args, state, control, optimizer, **others):
        self.seen.append([group["lr"] for group in optimizer.param_groups])


def train(kind, resumed):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 10, "num_hidden_layers": 1, "num_attention_heads": 2}
    arguments = TrainingArguments(
        kind,
        use_cpu=True,
        max_steps=4,
        save_steps=2,
        save_strategy="no" if resumed else "steps",
        learning_rate=0.01,
        per_device_train_batch_size=1,
        optim="adamw_torch",
        report_to=[],
        disable_tqdm=True,
        fsdp=True,
        fsdp_config={"version": 2, "state_dict_type": f"{kind}_STATE_DICT"},
    )
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, 11, (16, 4))]
    rates = Rates()
    model = LlamaForCausalLM(LlamaConfig(vocab_size=11, **sizes))
    Trainer(model, arguments, train_dataset=rows, callbacks=[rates]).train(resume_from_checkpoint=resumed)
    return rates.seen


os.chdir(sys.argv[1])
with mock.patch.object(accelerate.state, "DistributedType", CpusAsAccelerators()):
    for kind in ("SHARDED", "FULL"):
        train(kind, None)
        torch.distributed.barrier()
        if os.environ["RANK"] == "0":
            explorer.edit(f"{kind}/checkpoint-2", f"{kind}-edited", peak_lr=0.04, lr_mult={"1": 2})
        torch.distributed.barrier()
        Path(f"{kind}.{os.environ['RANK']}.rates").write_text(str(train(kind, f"{kind}-edited")))
torch.distributed.barrier()
os._exit(0)  # gloo's teardown now and then aborts
