"""Gives a Paddle output the template's internal names, by which an optimizer finds its state."""

from typing import Any

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Packed
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor, Traits
from explorer.edits.tree_changes import rekey
from explorer.output.stages.state import ExportState
from explorer.output.stages.template import SAME_SCRIPT, Template, closest_match
from explorer.training.files.companions import companions, with_companions
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import name_table_of
from explorer.training.weights.wrappers import unwrapped


def take_internal_names(export: ExportState) -> ExportState:
    """A conversion has taken them already, and so has a fit to another model."""
    template = export.template
    if template is None or export.target.framework != "paddle" or export.converts:
        return export
    if export.fit and export.fit.fitted.found:
        return export
    output = export.output_as_checkpoint()
    if not template.paddle_names:
        if any(optimizer.keys_are_internal_names for optimizer in optimizers(output)):
            require_internal_names(template)
        return export
    names = _new_names(export.listed, output, template)
    for optimizer in optimizers(output):
        _require_owners(optimizer, names, template)
    if all(old == new for old, new in names.items()):
        return export

    note = tr(
        "Paddle's internal names, such as linear_0.w_0, are now those of {template}.", template=template.name
    )
    warnings = [
        tr(
            "{file} keeps the old internal names. To use it with this output, export it with {like} too.",
            file=other.name,
            like=Remedy("like"),
        )
        for other in companions(export.listed).opened
        if len(export.files) == 1
    ]
    return export.with_root(_respelled(output, names)).with_notes(note).with_warnings(*warnings)


def require_internal_names(template: Template) -> None:
    if not template.paddle_names:
        problem = tr("{template} has no internal names to tie optimizer state to.", template=template.name)
        raise Refused(sentences(problem, SAME_SCRIPT))


def _new_names(source: Checkpoint, output: Checkpoint, template: Template) -> dict[str, str]:
    """The template's internal name for each of the output's. An optimizer alone goes by its companion's."""
    known, models = template.paddle_names, state_dicts(output)
    if not models:
        models = state_dicts(with_companions(source))
        match = closest_match(models, template)
        if match is None:
            return {name: name for name in known.values()}
        problem = tr(
            "The model of {file} does not fit the model in {template}.",
            file=source.name,
            template=template.name,
        )
        match.require_exact(problem, SAME_SCRIPT)
    return {
        name: known[unwrapped(key)]
        for model in models
        for key, name in model.paddle_names.items()
        if unwrapped(key) in known
    }


def _require_owners(optimizer: Optimizer, names: dict[str, str], template: Template) -> None:
    model = template.model
    shapes = {name: model.tensors[key].shape for key, name in model.paddle_names.items()}
    slots_by_owner = {names.get(slot.key): slot for slot in optimizer.slots}

    def has_place(slot: Slot) -> bool:
        owner = names.get(slot.key)
        return owner is not None and slots_by_owner[owner] is slot and slot.shape in (None, shapes[owner])

    if strays := [str(slot.key) for slot in optimizer.slots if not has_place(slot)]:
        raise Refused(
            tr(
                "The model in {template} has no place for the optimizer state of {names}. Give the .pdparams "
                "that was saved with this state as {with_}.",
                template=template.name,
                names=text.some(strays),
                with_=Remedy("with_"),
            )
        )


def _respelled(output: Checkpoint, names: dict[str, str]) -> Any:
    """A new root, with `names` in its tensors, its name tables and the keys of its optimizers."""
    spelled = names | _names_of_state(output, names)

    def renamed(value: object) -> Tensor | None:
        if isinstance(value, Tensor) and value.traits.paddle_name in spelled:
            return Packed(value, traits=Traits(paddle_name=spelled[value.traits.paddle_name]))
        return None

    changed = output.with_root(tree.clone(output.root, renamed))
    for _, holder in changed.index.mappings:
        table = name_table_of(holder)
        table.update({key: spelled.get(name, name) for key, name in table.items() if type(name) is str})
    for optimizer in optimizers(changed):
        for keyed in (name_table_of(optimizer.fields), optimizer.master_weights, optimizer.fields):
            rekey(keyed, spelled)
    return changed.root


def _names_of_state(output: Checkpoint, names: dict[str, str]) -> dict[str, str]:
    """Buffers and master weights are named after their parameters."""
    spelled: dict[str, str] = {}
    for optimizer in optimizers(output):
        masters = optimizer.master_weights
        for slot in optimizer.slots:
            derived = list((slot.buffer_keys or {}).values())
            master = masters.get(slot.key)
            if isinstance(master, Tensor) and master.traits.paddle_name:
                derived.append(master.traits.paddle_name)
            spelled |= {old: old.replace(slot.key, names[slot.key], 1) for old in derived}
    return spelled
