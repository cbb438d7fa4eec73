"""Models as people write them in scripts of their own."""

import paddle
from torch import nn
from torch.nn import functional

WIDTH, WORDS, POSITIONS, HEADS, DEPTH = 16, 53, 20, 2, 3


def module(**children):
    return nn.ModuleDict(children)


class SmallGPT(nn.Module):
    """GPT-2's names, with Linear layers where transformers has their transposes."""

    def __init__(self):
        super().__init__()
        blocks = nn.ModuleList(
            module(
                ln_1=nn.LayerNorm(WIDTH),
                attn=module(c_attn=nn.Linear(WIDTH, 3 * WIDTH), c_proj=nn.Linear(WIDTH, WIDTH)),
                ln_2=nn.LayerNorm(WIDTH),
                mlp=module(c_fc=nn.Linear(WIDTH, 4 * WIDTH), c_proj=nn.Linear(4 * WIDTH, WIDTH)),
            )
            for _ in range(DEPTH)
        )
        words, positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.transformer = module(wte=words, wpe=positions, h=blocks, ln_f=nn.LayerNorm(WIDTH))
        self.lm_head = nn.Linear(WIDTH, WORDS, bias=False)
        self.lm_head.weight = words.weight

    def forward(self, ids):
        x = self.transformer.wte(ids) + self.transformer.wpe.weight[: ids.shape[1]]
        for block in self.transformer.h:
            q, k, v = block.attn.c_attn(block.ln_1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + block.attn.c_proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp.c_proj(functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh"))
        return self.lm_head(self.transformer.ln_f(x))


class SmallBert(nn.Module):
    """BERT, from torch's own encoder layers."""

    def __init__(self):
        super().__init__()
        self.tok, self.pos, self.seg = (nn.Embedding(rows, WIDTH) for rows in (WORDS, POSITIONS, 2))
        self.norm = nn.LayerNorm(WIDTH, 1e-12)
        layer = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 24, activation="gelu", layer_norm_eps=1e-12, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, DEPTH)

    def forward(self, ids):
        return self.encoder(self.norm(self.tok(ids) + self.pos.weight[: ids.shape[1]] + self.seg.weight[0]))


def sequential_mobilenet(classes):
    """MobileNet V1 at a quarter of its width, as one Sequential in Paddle."""
    layers, width = [], 3

    def add(out, kernel, stride=1, groups=1):
        conv = paddle.nn.Conv2D(width, out, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
        layers.extend([conv, paddle.nn.BatchNorm2D(out), paddle.nn.ReLU()])
        return out

    width = add(8, 3, 2)
    for out in (16, 32, 32, 64, 64, *[128] * 6, 256, 256):
        add(width, 3, 2 if out > max(width, 16) else 1, groups=width)
        width = add(out, 1)
    head = [paddle.nn.AdaptiveAvgPool2D(1), paddle.nn.Flatten(), paddle.nn.Linear(width, classes)]
    return paddle.nn.Sequential(*layers, *head)
