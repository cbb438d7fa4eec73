"""The optimizers of a checkpoint as plain data, for `info`."""

from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.training.groups.multipliers import Bases, bases_of
from explorer.training.naming.names import namings
from explorer.training.naming.results import MAX_CANDIDATES_LISTED, Naming
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.discovery import may_drive
from explorer.training.values.plain import as_data

_Entry = dict[str, Any]


def optimizers_info(checkpoint: Checkpoint, progress: Progress, layers: bool) -> list[_Entry]:
    """`layers` adds each parameter's norms, which takes reading the tensors."""
    entries = []
    for optimizer, naming in namings(checkpoint).items():
        entry = _optimizer(checkpoint, optimizer, naming)
        if layers:
            entry["layers"] = _layers(optimizer, naming, progress)
        entries.append(entry)
    return entries


def _optimizer(checkpoint: Checkpoint, optimizer: Optimizer, naming: Naming) -> _Entry:
    bases = bases_of(checkpoint, optimizer)
    return {
        "path": optimizer.path,
        "kind": optimizer.kind,
        "framework": optimizer.framework,
        "library": optimizer.library,
        "state_forms": optimizer.low_bit_forms,
        "base_lr": bases.lr,
        "base_weight_decay": bases.decay,
        "base_lr_from": bases.rates.source,
        "buffers": {
            str(name): optimizer.buffer_meaning(name) for slot in optimizer.slots for name in slot.state
        },
        "meanings": {
            key: optimizer.setting_meaning(key) for group in optimizer.groups[:1] for key in group.settings
        },
        "names_from": naming.evidence,
        "schedulers": [{"path": one.path, "kind": one.kind} for one in may_drive(checkpoint, optimizer)],
        "groups": [_group(optimizer, group, naming, bases) for group in optimizer.groups],
    }


def _group(optimizer: Optimizer, group: Group, naming: Naming, bases: Bases) -> _Entry:
    positions = optimizer.members[group.number]
    names = [naming.names[position] for position in positions]
    slots = [optimizer.slots[position] for position in positions]
    candidates = [naming.candidates.get(position, ()) for position in positions]
    return {
        "name": group.name,
        "lr": group.lr,
        "weight_decay": group.weight_decay,
        "lr_mult": bases.lr_mult(group),
        "decay_mult": bases.decay_mult(group),
        "params": [name.text if name else None for name in names],
        "certainty": [name.certainty if name else "open" for name in names],
        "candidates": [list(one) if 0 < len(one) <= MAX_CANDIDATES_LISTED else None for one in candidates],
        "steps": [slot.step for slot in slots],
        "without_state": sum(not slot.state for slot in slots),
        "settings": {key: as_data(value) for key, value in group.settings.items()},
    }


def _layers(optimizer: Optimizer, naming: Naming, progress: Progress) -> list[_Entry]:
    # Imported here, so that a plain listing does not wait for numpy.
    from explorer.analysis.measures.updates import parameter_norms

    return [
        {**norms._asdict(), "relative_update": norms.relative_update}
        for norms in parameter_norms(optimizer, naming, progress)
    ]
