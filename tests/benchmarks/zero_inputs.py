"""ZeRO runs for the benchmark. No rank trains: the files are written in DeepSpeed's layout."""

import torch
from torch import nn

from tests.formats.folders.deepspeed.saves import save_zero


def _llama(width, vocabulary):
    """The 291 parameters of LLaMA's 32 blocks."""

    def linears(**sizes):
        return nn.ModuleDict({name: nn.Linear(*size, bias=False) for name, size in sizes.items()})

    def block():
        square, wide = (width, width), (width, width * 11 // 4)
        return nn.ModuleDict(
            {
                "self_attn": linears(q_proj=square, k_proj=square, v_proj=square, o_proj=square),
                "mlp": linears(gate_proj=wide, up_proj=wide, down_proj=wide[::-1]),
                "input_layernorm": nn.RMSNorm(width),
                "post_attention_layernorm": nn.RMSNorm(width),
            }
        )

    layers = nn.ModuleList(block() for _ in range(32))
    body = {"embed_tokens": nn.Embedding(vocabulary, width), "layers": layers, "norm": nn.RMSNorm(width)}
    return nn.ModuleDict({"model": nn.ModuleDict(body), "lm_head": nn.Linear(width, vocabulary, bias=False)})


def zero_run(stage, ranks, width, vocabulary):
    torch.manual_seed(0)
    model = _llama(width, vocabulary)
    groups = [[one for one in model.parameters() if one.dim() == dims] for dims in (2, 1)]
    optimizer = torch.optim.AdamW([{"params": group} for group in groups])
    for one in model.parameters():
        # The weights stand in for the moments, which takes no memory.
        optimizer.state[one] = {"step": torch.tensor(2.0), "exp_avg": one.data, "exp_avg_sq": one.data}
    save_zero(".", model, optimizer, stage, ranks)
    # To time a plain copy of the output. A hidden file is no part of the checkpoint.
    torch.save(model.state_dict(), ".whole.pth")
