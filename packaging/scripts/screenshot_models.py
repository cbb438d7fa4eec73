"""Trains the language model in the manual's pictures, on the bytes of the manual itself."""

import json

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

BLOCKS, WIDTH, HIDDEN, HEADS, VOCABULARY = 20, 96, 256, 4, 256
EPOCHS, STEPS, BATCH, LENGTH = 9, 12, 8, 32
RANK, ALPHA = 8, 16
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_hidden_layers": BLOCKS,
    "vocab_size": VOCABULARY,
}


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.self_attn = nn.ModuleDict({f"{name}_proj": linear(WIDTH, WIDTH) for name in "qkvo"})
        self.mlp = nn.Module()
        self.mlp.gate_proj, self.mlp.up_proj = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.mlp.down_proj = linear(HIDDEN, WIDTH)
        self.input_layernorm, self.post_attention_layernorm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)

    def forward(self, x):
        normed = self.input_layernorm(x)
        heads = (self.self_attn[f"{one}_proj"](normed).unflatten(2, (HEADS, -1)) for one in "qkv")
        mixed = functional.scaled_dot_product_attention(
            *(one.swapaxes(1, 2) for one in heads), is_causal=True
        )
        x = x + self.self_attn.o_proj(mixed.swapaxes(1, 2).flatten(2))
        normed = self.post_attention_layernorm(x)
        return x + self.mlp.down_proj(functional.silu(self.mlp.gate_proj(normed)) * self.mlp.up_proj(normed))


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.model.layers = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.model.norm = nn.RMSNorm(WIDTH)
        self.lm_head = linear(WIDTH, VOCABULARY)
        for weight in self.parameters():
            if weight.ndim == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, tokens):
        return self.lm_head(self.model.norm(self.model.layers(self.model.embed_tokens(tokens))))


class LowRankChange(nn.Module):
    def __init__(self):
        super().__init__()
        self.lora_A, self.lora_B = linear(WIDTH, RANK), linear(RANK, WIDTH)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, weight):
        return weight + ALPHA / RANK * self.lora_B.weight @ self.lora_A.weight


def train_epoch(model, optimizer, text, after_step=lambda: None):
    """Returns the mean loss."""
    losses = []
    for starts in torch.randint(len(text) - LENGTH, (STEPS, BATCH, 1)):
        tokens = text[starts + torch.arange(LENGTH + 1)]
        loss = functional.cross_entropy(model(tokens[:, :-1]).swapaxes(1, 2), tokens[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after_step()
        losses.append(loss.item())
    return sum(losses) / STEPS


def train_run(folder, text):
    """The rate of the last blocks jumps at epoch 6, and the last epoch has NaN."""
    folder.mkdir()
    model = LanguageModel()
    named = list(model.named_parameters())
    first_late = list(dict(named)).index("model.layers.14.self_attn.q_proj.weight")
    parts = {"early": named[:first_late], "late": named[first_late:-2], "head": named[-2:]}
    groups = [{"params": part, "name": name} for name, part in parts.items()]
    optimizer = torch.optim.AdamW(groups, 1e-3, weight_decay=0.1, fused=True)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    swa = torch.optim.swa_utils
    averaged = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.9))
    for epoch in range(1, EPOCHS + 1):
        if epoch == 6:
            optimizer.param_groups[1]["lr"] *= 300
        loss = train_epoch(model, optimizer, text, lambda: averaged.update_parameters(model))
        scheduler.step()
        if epoch == EPOCHS:
            for block in model.model.layers[17:]:
                block.mlp.down_proj.weight.data[3, 40:44] = torch.nan
                optimizer.state[block.mlp.down_proj.weight]["exp_avg_sq"][3, 40:] = torch.inf
        owners = {
            "model": model,
            "model_ema": averaged.module,
            "optimizer": optimizer,
            "scheduler": scheduler,
        }
        states = {key: owner.state_dict() for key, owner in owners.items()}
        torch.save({"epoch": epoch, "loss": loss, **states, "config": CONFIG}, folder / f"epoch_{epoch}.pth")


def save_with_config(folder, weights_file, weights, config_file, config):
    folder.mkdir()
    save_file(weights, folder / weights_file, {"format": "pt"})
    (folder / config_file).write_text(json.dumps(config))


def train_adapter(folder, model, text):
    model.requires_grad_(False)
    changes = nn.ModuleList()
    weights = {}
    for name, layer in list(model.named_modules()):
        if name.endswith(("q_proj", "v_proj")):
            changes.append(LowRankChange())
            nn.utils.parametrize.register_parametrization(layer, "weight", changes[-1])
            weights |= changes[-1].state_dict(prefix=f"base_model.model.{name}.")
    train_epoch(model, torch.optim.AdamW(changes.parameters(), 3e-3), text)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": ["q_proj", "v_proj"]}
    save_with_config(folder, "adapter_model.safetensors", weights, "adapter_config.json", config)


def save_other_model(path):
    """Someone else's code: other names, a fused q, k and v, and a larger vocabulary."""
    shapes = {
        "norm1": [WIDTH],
        "attn.qkv": [3 * WIDTH, WIDTH],
        "attn.proj": [WIDTH, WIDTH],
        "norm2": [WIDTH],
        "ffn.gate": [HIDDEN, WIDTH],
        "ffn.up": [HIDDEN, WIDTH],
        "ffn.down": [WIDTH, HIDDEN],
    }
    layers = {"wte": [VOCABULARY + 8, WIDTH]}
    layers |= {f"blocks.{number}.{name}": shape for number in range(BLOCKS) for name, shape in shapes.items()}
    layers |= {"final_norm": [WIDTH], "head": layers["wte"]}
    torch.save({f"{name}.weight": torch.zeros(shape) for name, shape in layers.items()}, path)


def make_models(folder, manual):
    torch.manual_seed(0)
    # On tensors this small, threads only wait for each other.
    torch.set_num_threads(1)
    text = torch.tensor(list(b"".join(page.read_bytes() for page in sorted(manual.glob("*.md")))))
    train_run(folder / "pretrain", text)
    model = LanguageModel()
    model.load_state_dict(torch.load(folder / "pretrain" / "epoch_5.pth")["model"])
    save_with_config(folder / "base", "model.safetensors", model.state_dict(), "config.json", CONFIG)
    train_adapter(folder / "chat_lora", model, text)
    save_other_model(folder / "my_model.pth")
