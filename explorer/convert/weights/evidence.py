"""Decides what each layer is. What the evidence leaves open is put to the user, never guessed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import prod
from typing import Literal, NamedTuple

from explorer.convert.weights import names
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.internal_names import kind_of_internal_name
from explorer.convert.weights.layers import ALIASES, LAYERS, PROJECTIONS, Module, kind_of_class
from explorer.convert.weights.model import Side
from explorer.core import text
from explorer.core.errors import Refused
from explorer.edits.selection import name_matcher
from explorer.training.weights.wrappers import unwrapped

# These answer the open questions and overrule nothing.
_CATCH_ALL = ("*", "*.weight", "*weight")
_WIDE_KERNEL = 16
_NAMED_MATRICES = ((names.EMBEDDING, "embedding"), (names.LINEAR, "linear"), (names.NORM, "layernorm"))


class Decision(NamedTuple):
    kind: str
    certainty: Literal["exact", "inferred", "chosen", "open"]
    reason: str
    choices: tuple[str, ...] = ()
    basis: Literal["", "class", "name"] = ""


_UNCHANGED = Decision("as-is", "exact", "")


def _by_name(kind: str, name: str) -> Decision:
    return Decision(kind, "inferred", f"by its name, {name.rpartition('.')[2]}", basis="name")


def _open(reason: str, *choices: str) -> Decision:
    return Decision("as-is", "open", reason, choices)


def _stated(side: Side, module: Module) -> Decision | None:
    """The kind that a pickled class or Paddle's internal name gives."""
    if kind := kind_of_class(stated := side.class_of(module)):
        return Decision(kind, "exact", f"its class is {stated.rpartition('.')[2]}", basis="class")
    kind = kind_of_internal_name(internal := side.internal_name(module, module.weight_leaf))
    return Decision(kind, "exact", f"Paddle calls it {internal}") if kind else None


def has_conv1d_name(module: Module) -> bool:
    return not names.CONV1D.isdisjoint(module.own_names)


def may_be_bilinear(module: Module) -> bool:
    """torch's Bilinear has the weight and bias of a Conv1d."""
    shape = module.shape or ()
    return len(shape) == 3 and module.bias_shape == shape[:1] and not module.is_named(names.CONVOLUTION)


class Judge:
    def __init__(self, source: Side, to_paddle: bool, template: Side | None, hints: Hints) -> None:
        self.source, self.to_paddle, self.hints = source, to_paddle, hints
        self._template = template
        self._twins = (
            {unwrapped(name, True): module for name, module in template.modules.items()} if template else {}
        )
        self.modules = dict(source.modules)
        self._children: dict[str, list[str]] = defaultdict(list)
        for module in self.modules.values():
            self._children[module.parent].append(module.own_name)
        if not to_paddle:
            self._add_attention_parents()
        # How the layers that have a bias and two different sizes lie, by their own name.
        self._orientations: dict[str, set[str]] = defaultdict(set)
        for module in self.modules.values():
            if (
                module.rank == 2
                and module.bias_shape
                and (shown := self._by_template_shape(module) or self._by_bias(module))
            ):
                for own_name in module.own_names:
                    self._orientations[own_name].add("linear" if shown.kind == "linear" else "as-is")
        self._has_turned = any("as-is" in kinds for kinds in self._orientations.values())
        self._like_gpt2 = any(
            "c_attn" in module.own_names and module.bias_shape for module in self.modules.values()
        )

    def _add_attention_parents(self) -> None:
        for name in [module.parent for module in self.modules.values() if module.own_name == "q_proj"]:
            parent = Module(name)
            parts = [self.modules.get(parent.key(part), Module("")) for part in (*PROJECTIONS, "out_proj")]
            outputs = {(part.shape[-1], part.bias_shape) for part in parts if part.shape}
            if len(outputs) == 1 and all(part.rank == 2 and part.weight_leaf == "weight" for part in parts):
                self.modules.setdefault(name, parent)

    def twin(self, module: Module) -> Module | None:
        """The same layer in the template."""
        return self._twins.get(unwrapped(module.name, True))

    def has_layer(self, name: str) -> bool:
        return name in self.source.modules

    def template_has(self, name: str) -> bool:
        return unwrapped(name, True) in self._twins

    def decide_all(self, chosen: Mapping[str, str]) -> dict[str, Decision]:
        """`chosen` maps globs to kinds; a later one wins."""
        decisions = {name: self._decide(module) for name, module in self.modules.items()}
        for glob, word in chosen.items():
            kind = ALIASES.get(word.strip().lower(), word.strip().lower())
            if kind not in LAYERS:
                raise Refused(f'"{word}" is not a kind of layer. The kinds are: {", ".join(LAYERS)}.')
            if glob in _CATCH_ALL:
                found = [
                    name
                    for name, one in decisions.items()
                    if one.certainty == "open" and kind in (*one.choices, "as-is")
                ]
            else:
                found = self._matching(glob, kind)
            decisions.update(dict.fromkeys(found, Decision(kind, "chosen", f"you chose {kind}")))
        return decisions

    def _matching(self, glob: str, kind: str) -> list[str]:
        own = self.modules.get(glob) or self.modules.get(glob.rpartition(".")[0])
        if own and (glob == own.name or glob in own.keys.values()) and LAYERS[kind].fits(own):
            return [own.name]
        matches = name_matcher(glob)
        found = [m for m in self.modules.values() if any(map(matches, (*m.names, *m.keys.values())))]
        if fitting := [module.name for module in found if LAYERS[kind].fits(module)]:
            return fitting
        what = (
            f"only {text.some([module.name for module in found])}, which cannot be {kind}"
            if found
            else "no layer"
        )
        raise Refused(f'"{glob}" matches {what}.')

    def _decide(self, module: Module) -> Decision:
        sources: tuple[Callable[[Module], Decision | None], ...] = (
            self._unsupported,
            self._by_keys,
            self._by_template_shape,
            self._by_hint,
        )
        for source in sources:
            if decision := source(module):
                return decision
        if module.rank == 2 and module.bias_shape != module.shape:
            return self._matrix(module)
        return self._by_class(module) or (self._other_in_torch(module) if self.to_paddle else _UNCHANGED)

    def _unsupported(self, module: Module) -> Decision | None:
        for leaf in module.tensors:
            if (
                leaf in ("bias_k", "bias_v")
                or leaf.startswith(("parametrizations.", "weight_hr_l"))
                or leaf.endswith(".weight_ho")
            ):
                return _open(f"{module.keys[leaf]} has no equivalent in the other framework", "as-is")
        return None

    def _by_keys(self, module: Module) -> Decision | None:
        leaves, twin = module.tensors, self.twin(module)
        if "weight_ih_l0" in leaves:
            return Decision("rnn", "exact", "Paddle names each RNN weight twice")
        if "in_proj_weight" in leaves or "q_proj_weight" in leaves:
            separate = self.to_paddle and not (twin and twin.tensors.keys() == leaves.keys())
            return Decision("attention", "exact", "Paddle keeps q, k and v apart") if separate else _UNCHANGED
        if self.to_paddle:
            return self._by_torch_keys(module, twin)
        if module.name not in self.source.modules:
            return self._attention_in_paddle(module)
        if "_mean" in leaves and "_variance" in leaves:
            return Decision("batchnorm", "exact", "it has running statistics")
        if twin and twin.tensors.keys() >= leaves.keys() and leaves.keys() & {"_weight", "scale"}:
            return Decision("as-is", "exact", "the template has the same names")
        if "_weight" in leaves:
            return Decision("prelu", "exact", "only PReLU has a _weight")
        if "scale" in leaves and leaves.keys() <= {"scale", "bias"} and len(leaves["scale"].shape) == 1:
            return self._scale_in_paddle(module, twin)
        if module.rank == 3 and module.shape and module.bias_shape == (1, module.shape[0]):
            return Decision("bilinear", "exact", "its bias is a row")
        return None

    def _by_torch_keys(self, module: Module, twin: Module | None) -> Decision | None:
        for leaf, kind in (("_weight", "prelu"), ("scale", "instancenorm")):
            if twin and leaf in twin.tensors and leaf not in module.tensors and module.rank == 1:
                return Decision(kind, "exact", f"the template has {leaf} there")
        if "running_mean" in module.tensors and "running_var" in module.tensors:
            stated = _stated(self.source, module)
            if stated and stated.kind == "instancenorm":
                return stated
            if twin and "running_mean" in twin.tensors:
                return Decision("as-is", "exact", "the template has the same names")
            return Decision("batchnorm", "exact", "it has running statistics")
        return None

    def _scale_in_paddle(self, module: Module, twin: Module | None) -> Decision:
        internal = self.source.internal_name(module, "scale")
        if twin or (internal and kind_of_internal_name(internal) == "instancenorm"):
            return Decision(
                "instancenorm", "exact", f"Paddle calls it {internal}" if internal else "by the template"
            )
        if not internal and "bias" in module.tensors:
            return Decision("instancenorm", "inferred", "it has a scale and a bias")
        return _UNCHANGED

    def _attention_in_paddle(self, module: Module) -> Decision:
        if self._template and (self.twin(module) or self.template_has(module.key("q_proj"))):
            fused = not self.template_has(module.key("q_proj"))
            return Decision("attention" if fused else "as-is", "exact", "by the template")
        if hinted := self._by_hint(module):
            return hinted
        order = self._children[module.name]
        if self.has_layer(Module(module.parent).key("linear1")) or order == [*PROJECTIONS, "out_proj"]:
            return Decision(
                "attention", "inferred", "it has the layers of Paddle's MultiHeadAttention, which torch fuses"
            )
        return Decision("as-is", "inferred", "it is not laid out as Paddle's MultiHeadAttention")

    def _by_template_shape(self, module: Module) -> Decision | None:
        twin = self.twin(module)
        if twin is None or twin.shape is None or module.shape is None:
            return None
        if module.rank == 2 and module.shape[0] != module.shape[1]:
            if twin.shape == module.shape[::-1]:
                return Decision("linear", "exact", "the template has it transposed")
            if twin.shape == module.shape:
                return Decision(
                    "as-is" if module.bias_shape else "embedding", "exact", "the template has the same shape"
                )
        if (
            module.rank != twin.rank
            and 1 in (module.rank, twin.rank)
            and prod(twin.shape) == prod(module.shape)
        ):
            return Decision("layernorm", "exact", "the template has another shape")
        if module.rank == 3 and twin.bias_shape == (1, module.shape[0]) != module.bias_shape:
            return Decision("bilinear", "exact", "the template's bias is a row")
        if module.rank != 2 and twin.shape == module.shape:
            return Decision("as-is", "exact", "the template has the same shape")
        return None

    def _by_hint(self, module: Module) -> Decision | None:
        kind = self.hints.kinds.get(module.name)
        return (
            Decision(kind, "exact", "noted when it was converted from torch")
            if kind and LAYERS[kind].fits(module)
            else None
        )

    def _by_class(self, module: Module) -> Decision | None:
        """The torch side is asked first: Paddle's Linear also stands in for GPT-2's Conv1D."""
        twin = self.twin(module)
        sides = [(self.source, module, ""), (self._template, twin, " in the template")]
        for side, layer, where in sides if self.to_paddle else sides[::-1]:
            if side and layer and (stated := _stated(side, layer)) and LAYERS[stated.kind].fits(module):
                return stated._replace(reason=stated.reason + where)
        return None

    def _by_bias(self, module: Module) -> Decision | None:
        assert module.shape is not None
        rows, columns = module.shape
        if rows == columns or module.bias_shape not in ((rows,), (columns,)):
            return None
        if (module.bias_shape == (rows,)) == self.to_paddle:
            return Decision("linear", "exact", "its bias shows which side is the output")
        return Decision(
            "as-is", "exact", "its bias shows that it is stored the other framework's way already"
        )

    def _matrix(self, module: Module) -> Decision:
        assert module.shape is not None
        stated = self._by_class(module)
        if stated and (stated.kind != "linear" or stated.basis == "class"):
            return stated
        may_be_conv1d = self._like_gpt2 and has_conv1d_name(module) and module.bias_shape is not None
        if may_be_conv1d and not self.to_paddle and not self.twin(module):
            return _open(
                "Hugging Face's GPT-2 keeps these as Paddle does, while nanoGPT has Linears",
                "as-is",
                "linear",
            )
        if shown := self._by_bias(module):
            return shown
        if module.bias_shape or stated:
            return self._square_linear(module, stated)
        # Factorization machines keep a one-column Embedding under the name fc.
        doubtful = module.shape[0] == module.shape[1] or (module.shape[1] == 1 and "fc" in module.own_names)
        for name in module.names:
            if not (doubtful and names.VAGUE.search(name)):
                for pattern, kind in _NAMED_MATRICES:
                    if pattern.search(name):
                        return _by_name(kind, name)
        if doubtful and module.is_named(names.VAGUE):
            return _open(
                f"with this shape, the name {module.own_name} is too weak a hint", "linear", "embedding"
            )
        return _open("without a bias, a Linear and an Embedding look alike", "linear", "embedding")

    def _square_linear(self, module: Module, stated: Decision | None) -> Decision:
        assert module.shape is not None
        if self._has_turned and (module.bias_shape or (not self.to_paddle and self._template is None)):
            kin = self._orientations.get(module.own_names[0])
            if not kin and has_conv1d_name(module):
                kin = self._orientations.get("c_attn")
            if not kin or len(kin) > 1:
                return _open(
                    "this model stores some of its layers (in, out) and nothing shows how this one is",
                    "linear",
                    "as-is",
                )
            return Decision(next(iter(kin)), "inferred", f"like the model's other {module.own_name} layers")
        if (
            not self.to_paddle
            and "weight_g" in module.tensors
            and module.shape[0] == module.shape[1]
            and not self.twin(module)
        ):
            return _open(
                "it is square, so nothing shows whether weight_norm used dim=1 (linear) or dim=0",
                "linear",
                "linear-dim0",
            )
        return stated or Decision(
            "linear", "inferred", "it has a bias, and no layer of this model is stored otherwise"
        )

    def _other_in_torch(self, module: Module) -> Decision:
        shape = module.shape
        if shape is None:
            return _UNCHANGED
        if len(shape) > 1:
            if len(shape) == 3 and module.is_named(names.BILINEAR):
                return _by_name("bilinear", next(filter(names.BILINEAR.search, module.names)))
            if may_be_bilinear(module) and min(shape[1:]) >= _WIDE_KERNEL:
                return _open("it may be a Bilinear, or a convolution with a wide kernel", "bilinear", "as-is")
            if 1 not in shape and (
                module.bias_shape == shape or (not module.bias_shape and module.is_named(names.NORM))
            ):
                return Decision("layernorm", "inferred", "Paddle stores a LayerNorm flat")
            return Decision(
                "as-is", "inferred" if len(shape) == 3 else "exact", "convolutions are alike in both"
            )
        # Only BatchNorm and InstanceNorm are at version 2.
        version = self.source.version(module)
        if (version == 2 and not module.is_named(names.BATCH_NORM)) or (
            version is None and module.is_named(names.INSTANCE_NORM)
        ):
            return Decision("instancenorm", "inferred", "it is a norm without running statistics")
        if module.bias_shape or module.is_named(names.NORM) or version == 2:
            return Decision("as-is", "inferred", "norms are alike in both")
        if shape == (1,) or module.is_named(names.PRELU):
            return Decision("prelu", "inferred", "a lone slope")
        return _open("a lone vector may be a PReLU's slopes or a norm's scales", "prelu", "as-is")
