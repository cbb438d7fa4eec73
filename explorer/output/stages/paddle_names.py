"""Takes names from a Paddle template, whose name table ties the model's own names to internal ones."""

from dataclasses import replace
from typing import Any

from explorer.convert.weights.internal_names import goes_by_internal_names
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Packed
from explorer.core.errors import Refused
from explorer.core.objects import fields_of
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.edits.renaming import rekey
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.output.planning.plan import Plan
from explorer.output.stages.template import Template, require_names_and_shapes
from explorer.training.companions import companions, with_companions
from explorer.training.optimizers.finding import MASTER_WEIGHTS, Optimizer, optimizers
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.wrappers import unwrapped

SAME_SCRIPT = "Give a .pdparams that the same script saved."


def with_template_keys(checkpoint: Checkpoint, template: Template, notes: list[str]) -> Checkpoint | None:
    """Weights that go by internal names, under the model's own. None if there is nothing to take."""
    models, table = state_dicts(checkpoint), template.model.paddle_names
    if [model.path for model in models] != [""] or not table or goes_by_internal_names(template.model):
        return None
    if not goes_by_internal_names(models[0]):
        return None
    unnamed = dict(models[0].tensors)
    if all(map(str.isdecimal, unnamed)) and len(unnamed) == len(set(table.values())):
        # An inference model's tensors are saved in the order of their internal names.
        unnamed = dict(zip(sorted(set(table.values())), unnamed.values(), strict=True))
    named = {
        name: tensor.with_traits(Traits(paddle_name=name)) if isinstance(tensor, StoredTensor) else tensor
        for name, tensor in unnamed.items()
    }
    root = {key: named[name] for key, name in table.items() if name in named}
    known = set(table.values())
    root |= {name: tensor for name, tensor in named.items() if name not in known}
    notes.append(
        f"The weights take their names from {template.name}, which is right if the same code built both."
    )
    return replace(checkpoint, root=root)


def renumbered(plan: Plan, source: Checkpoint, written: Checkpoint, template: Template) -> Any:
    """The root of `written` with the template's internal names, by which its optimizer finds its state."""
    known, models = template.paddle_names, state_dicts(written)
    if not known:
        raise Refused(f"{template.name} has no internal names to tie optimizer state to. {SAME_SCRIPT}")
    if not models and (models := state_dicts(with_companions(source))):
        require_names_and_shapes(models, template, f"The model of {source.name}", SAME_SCRIPT)
    names = {
        name: known[unwrapped(key)]
        for model in models
        for key, name in model.paddle_names.items()
        if unwrapped(key) in known
    }
    if not models:
        names = {name: name for name in known.values()}
    for optimizer in optimizers(written):
        _require_owners(optimizer, names, template)
    if all(old == new for old, new in names.items()):
        return written.root
    plan.notes.append(f"Paddle's internal names, such as linear_0.w_0, are now those of {template.name}.")
    plan.warnings += [
        f"{other.name} keeps the old internal names. To use it with this output, export it with --like too."
        for other in companions(source).opened
    ]
    return _respelled(written, names)


def _require_owners(optimizer: Optimizer, names: dict[str, str], template: Template) -> None:
    model = template.model
    shapes = {name: model.tensors[key].shape for key, name in model.paddle_names.items()}
    owners = {names.get(slot.key): slot for slot in optimizer.slots}
    if strays := [
        str(slot.key)
        for slot in optimizer.slots
        if slot.key not in names
        or owners[names[slot.key]] is not slot
        or slot.shape not in (None, shapes[names[slot.key]])
    ]:
        raise Refused(
            f"The model in {template.name} has no place for the optimizer state of {text.some(strays)}. "
            "Give the .pdparams that was saved with this state as --with."
        )


def _respelled(written: Checkpoint, names: dict[str, str]) -> Any:
    """Buffers and master weights are named after their parameters."""
    spelled = dict(names)
    for optimizer in optimizers(written):
        masters = fields_of(optimizer.fields.get(MASTER_WEIGHTS)) or {}
        for slot in optimizer.slots:
            derived = list((slot.buffer_keys or {}).values())
            if isinstance(master := masters.get(slot.key), Tensor) and master.traits.paddle_name:
                derived.append(master.traits.paddle_name)
            spelled |= {old: old.replace(slot.key, names[slot.key], 1) for old in derived}

    def retagged(value: Any) -> Tensor | None:
        if isinstance(value, Tensor) and (old := value.traits.paddle_name) and old in spelled:
            return Packed(value, traits=Traits(paddle_name=spelled[old]))
        return None

    changed = written.with_root(tree.clone(written.root, retagged))
    for _, holder in changed.index.mappings:
        table = fields_of((fields_of(holder) or {}).get(NAME_TABLE)) or {}
        table.update({key: spelled.get(name, name) for key, name in table.items() if type(name) is str})
    for optimizer in optimizers(changed):
        for keyed in (
            optimizer.fields.get(NAME_TABLE),
            optimizer.fields.get(MASTER_WEIGHTS),
            optimizer.fields,
        ):
            rekey(fields_of(keyed) or {}, spelled)
    return changed.root
