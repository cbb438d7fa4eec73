"""Models as people write them in scripts of their own."""

import paddle
import torch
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


class ReferenceLlama(nn.Module):
    """With Meta's names, and a rotary embedding that turns neighbouring rows together."""

    def __init__(self):
        super().__init__()

        def linears(**sizes):
            return module(**{name: nn.Linear(*size, bias=False) for name, size in sizes.items()})

        self.tok_embeddings = nn.Embedding(WORDS, 32)
        self.layers = nn.ModuleList(
            module(
                attention=linears(wq=(32, 32), wk=(32, 16), wv=(32, 16), wo=(32, 32)),
                feed_forward=linears(w1=(32, 24), w2=(24, 32), w3=(32, 24)),
                attention_norm=nn.RMSNorm(32, 1e-6),
                ffn_norm=nn.RMSNorm(32, 1e-6),
            )
            for _ in range(DEPTH)
        )
        self.norm, self.output = nn.RMSNorm(32, 1e-6), nn.Linear(32, WORDS, bias=False)

    def forward(self, ids):
        x = self.tok_embeddings(ids)
        turns = torch.exp(1j * torch.outer(torch.arange(ids.shape[1]), 10_000 ** -(torch.arange(4) / 4)))
        for block in self.layers:
            attention, mlp, normed = block.attention, block.feed_forward, block.attention_norm(x)
            q, k, v = (
                attention[name](normed).unflatten(-1, (-1, 8)).transpose(1, 2) for name in ("wq", "wk", "wv")
            )
            q, k = (
                torch.view_as_real(torch.complex(one[..., ::2], one[..., 1::2]) * turns).flatten(-2)
                for one in (q, k)
            )
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            x = x + attention.wo(mixed.transpose(1, 2).flatten(2))
            normed = block.ffn_norm(x)
            x = x + mlp.w2(functional.silu(mlp.w1(normed)) * mlp.w3(normed))
        return self.output(self.norm(x))


class LatentDecoder(nn.Module):
    """Latent diffusion's VAE decoder, whose levels are numbered from the output back."""

    def __init__(self, widths):
        super().__init__()

        def norm(width):
            return nn.GroupNorm(4, width, 1e-6)

        def conv(before, after, kernel=3):
            return nn.Conv2d(before, after, kernel, padding=kernel // 2)

        def block(before, after):
            layers = module(
                norm1=norm(before), conv1=conv(before, after), norm2=norm(after), conv2=conv(after, after)
            )
            if before != after:
                layers["nin_shortcut"] = conv(before, after, 1)
            return layers

        width = widths[-1]
        self.conv_in = conv(3, width)
        projections = {name: conv(width, width, 1) for name in ("q", "k", "v", "proj_out")}
        attention = module(norm=norm(width), **projections)
        self.mid = module(block_1=block(width, width), attn_1=attention, block_2=block(width, width))
        self.up = nn.ModuleList(
            module(block=nn.ModuleList([block(before, after), block(after, after)]))
            for before, after in zip([*widths[1:], width], widths, strict=True)
        )
        for level, after in zip(self.up[1:], widths[1:], strict=True):
            level["upsample"] = module(conv=conv(after, after))
        self.norm_out, self.conv_out = norm(widths[0]), conv(widths[0], 3)

    def forward(self, x):
        def through(block, x):
            change = block.conv2(functional.silu(block.norm2(block.conv1(functional.silu(block.norm1(x))))))
            return change + (block.nin_shortcut(x) if "nin_shortcut" in block else x)

        x, attention = through(self.mid.block_1, self.conv_in(x)), self.mid.attn_1
        q, k, v = (attention[name](attention.norm(x)).flatten(2).mT for name in "qkv")
        x = x + attention.proj_out(functional.scaled_dot_product_attention(q, k, v).mT.reshape(x.shape))
        x = through(self.mid.block_2, x)
        for level in reversed(self.up):
            for block in level.block:
                x = through(block, x)
            if "upsample" in level:
                x = level.upsample.conv(functional.interpolate(x, scale_factor=2))
        return self.conv_out(functional.silu(self.norm_out(x)))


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
