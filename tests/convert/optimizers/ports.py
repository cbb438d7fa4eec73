"""One network as several authors would write it, in both real frameworks, and training that they share."""

from functools import cache
from typing import NamedTuple

import numpy as np
import paddle
import torch

from explorer import export
from tests.convert.runs import OPTIMIZERS, torch_optimizer

# The seeds of the steps on each side of the fit.
BEFORE, AFTER = range(2), range(2, 4)
WIDTH, KV_WIDTH, HIDDEN, WORDS = 8, 4, 6, 11


class Port(NamedTuple):
    """Each layer is its name, and the roles of the parts that it holds, in the order that they are built."""

    prefix: str
    block: dict[str, tuple[str, ...]]
    head: str = "head"

    def layers(self, blocks):
        found = {f"{self.prefix}embed_tokens": ("embed",)}
        for number in range(blocks):
            found |= {
                f"{self.prefix}layers.{number}.{name}": tuple(f"{role}{number}" for role in roles)
                for name, roles in self.block.items()
            }
        return found | {self.head: ("head",)}


SEPARATE = Port(
    "",
    {
        "norm": ("norm",),
        **{f"attn.{role}_proj": (role,) for role in "qkvo"},
        **{f"mlp.{role}_proj": (role,) for role in ("gate", "up", "down")},
    },
)
# Layers of one shape change places, so that state in the old order would load.
REORDERED = Port(
    "backbone.",
    {
        **{f"mlp.{role}_proj": (role,) for role in ("up", "gate", "down")},
        "attn.out": ("o",),
        "attn.value": ("v",),
        "attn.key": ("k",),
        "attn.query": ("q",),
        "ln": ("norm",),
    },
    "classifier",
)
FUSED = Port(
    "model.",
    {
        "attn.o_proj": ("o",),
        "attn.qkv_proj": ("q", "k", "v"),
        "mlp.gate_up_proj": ("gate", "up"),
        "mlp.down_proj": ("down",),
        "norm": ("norm",),
    },
)
# Outputs and inputs.
_SHAPES = {
    **dict.fromkeys("qo", (WIDTH, WIDTH)),
    **dict.fromkeys("kv", (KV_WIDTH, WIDTH)),
    **dict.fromkeys(("gate", "up"), (HIDDEN, WIDTH)),
    "down": (WIDTH, HIDDEN),
    "head": (3, WIDTH),
    "embed": (WORDS, WIDTH),
    "norm": (WIDTH,),
}


@cache
def _random(seed, name, shape):
    return np.random.default_rng([seed, *name.encode()]).normal(size=shape)


class Net:
    def __init__(self, port, framework, blocks=1, seed=0, **shapes):
        self.framework, self.is_torch = framework, framework is torch
        self.layers, self.shapes = port.layers(blocks), _SHAPES | shapes
        self.model = self._container()
        for name, roles in self.layers.items():
            *path, last = name.split(".")
            parent = self.model
            for part in path:
                if part not in parent:
                    parent[part] = self._container()
                parent = parent[part]
            parent[last] = self._layer(roles)
        self.set_weights(seed)

    def _container(self):
        return torch.nn.ModuleDict() if self.is_torch else paddle.nn.LayerDict()

    def _shape(self, role):
        return self.shapes[role.rstrip("0123456789")]

    def _layer(self, roles):
        nn, shape = self.framework.nn, self._shape(roles[0])
        if len(shape) == 1:
            return nn.LayerNorm(*shape)
        if roles == ("embed",):
            return nn.Embedding(*shape)
        return nn.Linear(shape[1], sum(self._shape(role)[0] for role in roles))

    @property
    def parameters(self):
        return dict(self.model.named_parameters())

    def random(self, seed):
        """The same values for every port, each in its own form. Written apart from the product."""
        values = {}
        for key in self.parameters:
            layer, _, leaf = key.rpartition(".")
            parts = []
            for role in self.layers[layer]:
                shape = self._shape(role)[: 1 if leaf == "bias" else 2]
                parts.append(_random(seed, f"{role}{leaf}", shape))
            value = np.concatenate(parts).astype("float32")
            values[key] = value if self.is_torch or "embed" in key else np.ascontiguousarray(value.T)
        return values

    def set_weights(self, seed):
        parameters = self.parameters
        for key, value in self.random(1000 + seed).items():
            if self.is_torch:
                parameters[key].data.copy_(torch.from_numpy(value))
            else:
                parameters[key].set_value(value)

    def train(self, optimizer, seeds, scheduler=None):
        parameters = self.parameters
        for seed in seeds:
            gradients = self.random(seed)
            if self.is_torch:
                for key, value in gradients.items():
                    parameters[key].grad = torch.from_numpy(value) if parameters[key].requires_grad else None
            else:
                for key, value in gradients.items():
                    parameters[key].grad = paddle.to_tensor(value)
            optimizer.step()
            if scheduler:
                scheduler.step()

    def by_role(self):
        """Each part's weight and bias, in torch's layout."""
        found = {}
        for key, parameter in self.parameters.items():
            layer, _, leaf = key.rpartition(".")
            value = parameter.detach().numpy()
            value = value if self.is_torch or "embed" in key else value.T
            roles = self.layers[layer]
            ends = np.cumsum([self._shape(role)[0] for role in roles])[:-1]
            found |= {(role, leaf): part for role, part in zip(roles, np.split(value, ends), strict=True)}
        return found

    def save(self, stem, optimizer=None, **more):
        """Returns the path of the weights."""
        if self.is_torch:
            state = {"optimizer": optimizer.state_dict()} if optimizer else {}
            torch.save({"model": self.model.state_dict(), **state, **more}, f"{stem}.pth")
            return f"{stem}.pth"
        paddle.save(self.model.state_dict(), f"{stem}.pdparams")
        if optimizer:
            paddle.save(optimizer.state_dict(), f"{stem}.pdopt")
        return f"{stem}.pdparams"

    def resume(self, optimizer, scheduler=None):
        """As a script would that knows nothing of the fit."""
        if self.is_torch:
            saved = torch.load("out.pth")
            self.model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            if scheduler:
                scheduler.load_state_dict(saved["scheduler"])
        else:
            assert self.model.set_state_dict(paddle.load("out.pdparams")) == ([], [])
            optimizer.set_state_dict(paddle.load("out.pdopt"))


def fit(source, target, like=None, from_fused=False, **options):
    """Returns the report. The template is saved from `target`, unless one is given."""
    sides = [from_fused, any(len(roles) == 3 for roles in target.layers.values())]
    if any(sides):
        options["qkv"] = ":".join("concatenated" if is_fused else "separate" for is_fused in sides)
    out = "out.pth" if target.is_torch else "out.pdparams"
    return export(source, out, like=like or target.save("template"), force=True, **options)


def assert_same_weights(ours, theirs, tolerance=0, but=()):
    expected, found = theirs.by_role(), ours.by_role()
    for key, value in expected.items():
        if not key[0].startswith(tuple(but)):
            np.testing.assert_allclose(found[key], value, rtol=0, atol=tolerance, err_msg=str(key))


def optimizer_for(net, case):
    if net.is_torch:
        return torch_optimizer(case, net.model)
    _, _, name, arguments, _ = OPTIMIZERS[case]
    arguments = {"learning_rate": 0.01, **arguments}
    return getattr(paddle.optimizer, name)(parameters=net.model.parameters(), **arguments)


def trained(port, framework=torch, build=lambda net: optimizer_for(net, "Adam"), **shapes):
    net = Net(port, framework, **shapes)
    optimizer = build(net)
    net.train(optimizer, BEFORE)
    return net, optimizer


def by_decay(net, exempt_first=False):
    parameters = list(net.model.parameters())
    groups = [
        {"params": [one for one in parameters if one.ndim > 1], "weight_decay": 0.1},
        {"params": [one for one in parameters if one.ndim == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups[::-1] if exempt_first else groups, lr=0.01)


def assert_goes_on_alike(source, unbroken, target, resumed, tolerance=0, but=()):
    start = source.by_role()["head", "bias"].copy()
    source.train(unbroken, AFTER)
    target.train(resumed, AFTER)
    assert not np.array_equal(start, source.by_role()["head", "bias"])
    assert_same_weights(target, source, tolerance, but)
