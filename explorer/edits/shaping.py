"""Changing which weights there are."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import either, sentences, tr
from explorer.core.objects import Record, fields_of
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_of
from explorer.edits.nodes import NodeChooser, SelectedNode, WeightChooser
from explorer.edits.quantized import dropped_together
from explorer.training.naming.results import INFERRED_NOTE, Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import name_table_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_CLEARED_BY_INFERENCE = sentences(tr("The optimizer state of the dropped weights is cleared."), INFERRED_NOTE)


def _require_droppable(model: StateDict) -> None:
    if model.is_module:
        raise Refused(
            tr(
                "{model} is a whole pickled model, whose weights cannot be dropped. Export its clean "
                "weights.",
                model=model.path or tr("The checkpoint"),
            )
        )


def _with_scales(nodes: list[SelectedNode], spares_scales: bool) -> list[SelectedNode]:
    by_container: dict[int, dict[Any, SelectedNode]] = defaultdict(dict)
    for node in nodes:
        by_container[id(node.container)][node.key] = node
    together = []
    for own in by_container.values():
        first = next(iter(own.values()))
        keys = dropped_together(fields_of(first.container) or {}, set(own), spares_scales)
        together += [node for key, node in own.items() if key in keys]
        together += [first._replace(key=key) for key in keys - own.keys()]
    return together


def _remove(draft: Draft, nodes: list[SelectedNode]) -> None:
    checkpoint = draft.checkpoint
    models = state_dicts(checkpoint)
    draft.remember_names()
    # A list's items go from the back, so that the positions of the others stay.
    in_order = sorted(nodes, key=lambda node: -node.key if type(node.container) is list else 0)
    for path, container, key in in_order:
        holder = container if type(container) is list else fields_of(container)
        if holder is None or (type(container) is Record and key not in holder):
            raise Refused(
                tr("{path} is part of a tuple or an object, and cannot be dropped on its own.", path=path)
            )
        del holder[key]
        name_table_of(holder).pop(key, None)
    for model in models:
        fields = model.fields
        if model.is_module or all(key in fields for key in model.entries):
            continue
        kept = {tensor.identity for key, tensor in model.tensors.items() if key in fields}
        dropped = model.identities.keys() - kept
        for optimizer in optimizers(checkpoint):
            _clear_state(draft, optimizer, dropped)
    draft.refresh()


def _clear_state(draft: Draft, optimizer: Optimizer, dropped: set[Hashable]) -> None:
    """Clears the state of the weights with these identities. Their slots stay, so a new layer resumes."""
    is_dropped_too = optimizer.path and draft.find(optimizer.path) is None
    if is_dropped_too or optimizer.path not in draft.original_names:
        return
    keys, naming, unclaimed = draft.original_names[optimizer.path]
    if naming.twins and not _is_gone_from_all_twins(optimizer, naming):
        return
    editor, positions = editor_of(draft, optimizer), {key: position for position, key in enumerate(keys)}
    by_shape = {weight.tensor.shape: weight.key for weight in unclaimed if weight.tensor.identity in dropped}
    gone = {weight.key for weight in unclaimed if weight.tensor.identity in dropped}
    for stack, weights in naming.stacked().items():
        if any(weight.tensor.identity in dropped for weight in weights):
            gone.add(stack)
    gone_among = {id(names): [name for name in names if name in gone] for names in naming.open_choices()}
    for slot in optimizer.slots:
        position = positions.get(slot.key)
        name = None if position is None else naming.names[position]
        doubtful = None
        if name:
            is_dropped = name.weight.tensor.identity in dropped if name.weight else name.text in gone
        elif position is not None and position in naming.candidates:
            candidates = naming.candidates[position]
            is_dropped = len(gone_among[id(candidates)]) == len(candidates)
            doubtful = None if is_dropped else next(iter(gone_among[id(candidates)]), None)
        else:
            is_dropped, doubtful = False, by_shape.get(slot.shape) if slot.shape is not None else None
        if doubtful and slot.state:
            raise Refused(
                tr(
                    "The file does not settle which optimizer state belongs to {weight}, so it cannot be "
                    "cleared. Drop the optimizer too ({optimizer}), or export clean weights.",
                    weight=doubtful,
                    optimizer=optimizer.path,
                )
            )
        if is_dropped:
            editor.remove_state(slot)
            if slot.state and (name is None or name.certainty == "inferred"):
                draft.note(_CLEARED_BY_INFERENCE)


def _is_gone_from_all_twins(optimizer: Optimizer, naming: Naming) -> bool:
    """State stays while any model that it may belong to is whole. Anything in between has to be asked."""

    def dropped(model: StateDict) -> frozenset[str]:
        fields = model.fields
        return frozenset(
            unwrapped(key) for key in model.parameters if not model.is_module and key not in fields
        )

    models = [*naming.models, *naming.twins]
    gone = {dropped(model) for model in models if len(dropped(model)) < len(model.parameters)}
    if len(gone) > 1:
        raise Refused(
            tr(
                "The file does not settle whether {optimizer} trains {models}, so it is open whose state to "
                "clear. Drop the same weights from each, or drop the optimizer too.",
                optimizer=optimizer.path,
                models=either(model.path for model in models),
            )
        )
    return not gone or all(dropped(model) in gone for model in naming.models)


@dataclass(frozen=True)
class Drop(Edit):
    """Each selector is over weight names or paths in the tree."""

    globs: tuple[str, ...]

    @property
    def label(self) -> str:
        return tr("Drop {globs}", globs=text.some(self.globs, 2))

    def apply(self, draft: Draft) -> None:
        chooser = NodeChooser(draft.checkpoint.root, state_dicts(draft.checkpoint))
        paths = sorted(set[str]().union(*map(chooser.choose, self.globs)))
        for path in paths:
            if path in chooser.weights:
                _require_droppable(chooser.weights[path][0])
        nodes = {(id(node.container), node.key): node for path in paths for node in chooser.nodes(path)}
        _remove(draft, _with_scales(list(nodes.values()), spares_scales=False))


@dataclass(frozen=True)
class Keep(Edit):
    """Drops every weight that none of the globs covers."""

    globs: tuple[str, ...]

    @property
    def label(self) -> str:
        return tr("Keep only {globs}", globs=text.some(self.globs, 2))

    def apply(self, draft: Draft) -> None:
        chooser = WeightChooser(state_dicts(draft.checkpoint))
        kept = set[str]().union(*map(chooser.choose, self.globs))
        nodes = []
        for path, (model, key) in chooser.weights.items():
            if path not in kept:
                _require_droppable(model)
                nodes.append(SelectedNode(path, model.fields, key))
        _remove(draft, _with_scales(nodes, spares_scales=True))


@dataclass(frozen=True)
class Pick(Edit):
    """Makes a subtree the whole checkpoint."""

    path: str

    @property
    def label(self) -> str:
        return tr("Pick {path}", path=self.path)

    def apply(self, draft: Draft) -> None:
        full = draft.full_path(self.path)
        draft.replace_root(self.path if full is None else full)
