"""A checkpoint as the window's tree shows it: folded by blocks, in full, and as a flat list."""

from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import joined, tr, tr_count
from explorer.core.speed import paused_gc
from explorer.core.ties import ties_among
from explorer.core.tree import CONTAINERS, is_within
from explorer.documents.blocks import with_blocks_folded
from explorer.documents.entries import Entry, EntryBuilder
from explorer.documents.rows import descendants, opened_far_enough
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.naming.names import buffer_owners, namings
from explorer.training.schedulers.discovery import schedulers
from explorer.training.trained import training_of
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import Kind, weight_kinds

_MAX_OPENED_ROOTS = 8


class Losses(NamedTuple):
    """The tensors that unsaved edits have dropped."""

    tensors: int
    # How many of them are an optimizer's.
    of_optimizers: int


class Outline(NamedTuple):
    roots: list[Entry]
    # The same list as `roots` if no blocks repeat.
    folded: list[Entry]
    # Every tensor under its whole path, in the file's order.
    flat: list[Entry]
    # Those and the dropped ones, in the tree's order.
    listed: list[Entry]
    # The paths of the branches that are open at first.
    opened: set[str]
    # By the paths of the sets of weights.
    kinds: dict[str, Kind]
    # By the paths of the values that the ranks disagree on.
    disagreements: dict[str, str]
    losses: Losses
    # Whether any tensor was saved from another device than the CPU.
    has_devices: bool


def outline(checkpoint: Checkpoint, settings: list[Entry], original: Checkpoint | None = None) -> Outline:
    """The `settings` come last. What only the `original` holds is there too, marked as dropped."""
    with paused_gc():
        builder = _builder_for(checkpoint)
        if original and original is not checkpoint:
            from explorer.documents.dropped import dropped_from

            builder.dropped = dropped_from(original.root, checkpoint.root)
            builder.of_dropped = _builder_for(original) if builder.dropped else None
        root = checkpoint.root
        roots = builder.children(root, "", 0) if type(root) in CONTAINERS else []
        if not roots:
            roots = [builder.entry(tr("(root)"), "", root, 0)]
        _note_scales(roots, builder.quantized)
        folded = with_blocks_folded(roots, all(map(keeps_order, state_dicts(checkpoint))))
        opened = _opened_at_first(checkpoint, roots)
        lost = builder.of_dropped.tensors if builder.of_dropped else []
        whole = [*roots, *settings]
        return Outline(
            roots=whole,
            folded=whole if folded is roots else [*folded, *settings],
            flat=builder.tensors,
            listed=[entry for entry in descendants(roots) if entry.tensor],
            opened=opened if folded is roots else opened | _opened_when_folded(folded),
            kinds=weight_kinds(checkpoint),
            disagreements={one.name: one.reason for one in checkpoint.disagreements},
            losses=_losses(lost, original or checkpoint),
            has_devices=any(entry.value.device != "cpu" for entry in builder.tensors),
        )


def _losses(lost: list[Entry], original: Checkpoint) -> Losses:
    paths = [optimizer.path for optimizer in namings(original)]
    return Losses(len(lost), sum(any(is_within(entry.path, path) for path in paths) for entry in lost))


def _builder_for(checkpoint: Checkpoint) -> EntryBuilder:
    builder = EntryBuilder()
    builder.notes = _notes(checkpoint)
    builder.unfolded = _unfolded(checkpoint, builder.notes)
    builder.parameters = {
        id(tensor): count for model in state_dicts(checkpoint) for tensor, count in model.parameter_counts()
    }
    builder.has_ties = bool(ties_among(checkpoint.tensors))
    builder.training = training_of(checkpoint)
    return builder


def _opened_when_folded(folded: list[Entry]) -> set[str]:
    """A folded model is short enough to show whole."""
    first_model = [entry for entry in folded if entry.parameters]
    if first_model and not first_model[0].path.endswith(".") and first_model[0].children:
        first_model = first_model[:1]
    return opened_far_enough(first_model, lambda entry: bool(entry.children and entry.parameters), room=48)


def _note_scales(roots: list[Entry], quantized: list[Entry]) -> None:
    """bitsandbytes' keys put the scales of `weight` into a module of that name too."""
    if modules := {entry.path + "." for entry in quantized}:
        for entry in descendants(roots):
            if entry.path in modules:
                entry.note = tr("its scales")


def _opened_at_first(checkpoint: Checkpoint, roots: list[Entry]) -> set[str]:
    """The first roots that hold tensors or an optimizer, and a way down to the first weight."""
    notable = [entry for entry in roots if entry.nbytes or entry.note]
    opened = {entry.path for entry in notable[:_MAX_OPENED_ROOTS] if not entry.is_module}
    opened -= {scheduler.path for scheduler in schedulers(checkpoint)}
    weights = [entry for entry in roots if entry.parameters] or notable
    return opened | opened_far_enough(
        weights, lambda entry: bool(entry.nbytes) and not (entry.is_module and entry.note)
    )


def _notes(checkpoint: Checkpoint) -> dict[str, str]:
    """Names for optimizers, schedulers, groups and buffers, by path."""
    notes = dict(buffer_owners(checkpoint))
    for scheduler in schedulers(checkpoint):
        notes[scheduler.path] = scheduler.title
    for optimizer, naming in namings(checkpoint).items():
        notes[optimizer.path] = optimizer.title
        if not optimizer.saves_groups:
            continue
        for group in optimizer.groups:
            size = tr_count("{count:,} parameter", "{count:,} parameters", group.size)
            notes[group.path] = joined(" · ", [group.name, size])
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            if slot.path and name:
                notes[slot.path] = name.text
    return notes


def _unfolded(checkpoint: Checkpoint, notes: dict[str, str]) -> set[str]:
    """Optimizers that keep their buffers in one flat dict, and a file that is one optimizer or scheduler."""
    prefixes = {optimizer.path + "/" for optimizer in namings(checkpoint) if not optimizer.saves_groups}
    if "" in notes:
        prefixes.add("")
    return prefixes
