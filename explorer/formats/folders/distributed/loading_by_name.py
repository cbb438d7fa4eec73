"""Which edits hold when a run is resumed through `dcp.load` or `set_state_dict`.

Both start from the optimizer that the script has built. They fill in its groups and its state, and without a
word they pass over whatever else the checkpoint has.
"""

from collections.abc import Iterator
from typing import Any

from explorer.core import text, tree
from explorer.core.compare import differs
from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.folders.distributed import after_loading
from explorer.formats.folders.distributed.flat_optimizer import is_optimizer
from explorer.formats.values import number

Fields = dict[Any, Any]

# What the buffers of torch's optimizers start at.
_STARTS = {
    **dict.fromkeys(("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "exp_inf", "momentum_buffer"), 0),
    **dict.fromkeys(("square_avg", "grad_avg", "acc_delta", "row_var", "col_var", "variance"), 0),
    "mu_product": 1,
}
# No step reads these, or else the script's scheduler puts them into its groups before they are loaded.
_NOTES = ("ckpt_", "param_names", "initial_lr")


def loadable_by_name(old_root: Any, new_root: Any, only_own_keys: bool = False) -> Any:
    """`new_root` as the files must hold it.

    `only_own_keys` is for a load that takes no key which the script's own state lacks. Any other concerns
    only optimizers that name their parameters.
    """
    root = tree.clone(new_root)
    for old, new in _pairs(old_root, root):
        if is_optimizer(old) and is_optimizer(new) and (only_own_keys or _goes_by_name(old)):
            for was, key, group in _same_members(old, new):
                _restart_if_cleared(old, was, new, key, group)
            if only_own_keys:
                _require_no_new_keys(old, new)
        elif only_own_keys and "last_epoch" in old:
            _require_same_milestones(old, new)
    return root


def _pairs(old_root: Any, new_root: Any) -> Iterator[tuple[Fields, Fields]]:
    for path, old in tree.index(old_root).mappings:
        if isinstance(old, dict) and ("param_groups" in old or "last_epoch" in old):
            place = tree.locate(new_root, path)
            if place and isinstance(place.value, dict):
                yield old, place.value


def _goes_by_name(optimizer: Fields) -> bool:
    return any(type(key) is str for group in optimizer["param_groups"] for key in group["params"])


def _same_members(old: Fields, new: Fields) -> list[tuple[Any, Any, Fields]]:
    """Each parameter's old key, its new key and its group. Refuses unless the groups kept their members."""
    before, after = ([group["params"] for group in one["param_groups"]] for one in (old, new))
    is_renamed = {key for keys in before for key in keys} != {key for keys in after for key in keys}
    same = list(map(len, before)) == list(map(len, after))
    if not same or not (is_renamed or list(map(set, before)) == list(map(set, after))):
        raise WouldNotHold(
            tr(
                "This edit changes which parameters form a group. A resume from this checkpoint keeps the "
                "groups that the script has built, and would give all of a group one rate without a word. "
                "Whole groups can be edited by their numbers."
            ),
            after_loading.regrouping(old["param_groups"], new["param_groups"]),
        )
    return [
        (was if is_renamed else key, key, group)
        for keys, group in zip(before, new["param_groups"], strict=True)
        for was, key in zip(keys, group["params"], strict=True)
    ]


def _restart_if_cleared(old: Fields, was: Any, new: Fields, key: Any, group: Fields) -> None:
    """Loading fails if a parameter's state is missing, so a fresh start is written out."""
    state = old.get("state", {}).get(was)
    if not state or not isinstance(state, dict) or new.get("state", {}).get(key):
        return
    # SGD's first step takes the gradient undamped, which no buffer imitates.
    if not state.keys() <= _STARTS.keys() or number(group.get("dampening")):
        cleared = [one for one in old["state"] if one not in new.get("state", {})]
        raise WouldNotHold(
            tr(
                "A resume from this checkpoint needs state for every parameter, and no saved values make "
                "this optimizer start afresh."
            ),
            after_loading.clearing(cleared),
        )
    new.setdefault("state", {})[key] = {name: _at_start(one, _STARTS[name]) for name, one in state.items()}


def _at_start(buffer: Any, start: int) -> Any:
    if not isinstance(buffer, Tensor):
        return type(buffer)(start) if type(buffer) in (int, float) else buffer
    fresh = StoredTensor.holding(start, buffer.dtype, buffer.shape)
    fresh.storage.device = buffer.device
    return fresh


def _require_no_new_keys(old: Fields, new: Fields) -> None:
    settings = {
        key
        for before, after in zip(old["param_groups"], new["param_groups"], strict=True)
        for key in after.keys() - before.keys()
        if not str(key).startswith(_NOTES)
    }
    buffers = {
        name
        for was, key, _ in _same_members(old, new)
        for name in _buffer_names(new, key) - _buffer_names(old, was)
    }
    if settings or buffers:
        raise WouldNotHold(
            tr(
                "A resume from this checkpoint loads only the keys that the script's optimizer already has, "
                "so it would pass over {keys}.",
                keys=text.some(sorted(map(str, settings | buffers))),
            ),
            after_loading.settings(old["param_groups"], new["param_groups"], sorted(buffers)),
        )


def _buffer_names(optimizer: Fields, key: Any) -> set[Any]:
    return set(fields_of(optimizer.get("state", {}).get(key)) or ())


def _require_same_milestones(old: Fields, new: Fields) -> None:
    counts = fields_of(new.get("milestones"))
    if counts is not None and differs(old.get("milestones"), new["milestones"]):
        raise WouldNotHold(
            tr(
                "torch.distributed.checkpoint keeps the milestones that the script's scheduler was built "
                "with."
            ),
            after_loading.milestones(counts),
        )
