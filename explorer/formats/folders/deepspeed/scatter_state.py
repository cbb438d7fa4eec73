"""Turns the edited state of whole parameters back into each rank's pieces."""

from collections.abc import Sequence
from typing import Any

from explorer.core import text
from explorer.core.compare import differs
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import section
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.folders.deepspeed.flats import Flat
from explorer.formats.folders.deepspeed.optimizer import is_per_element
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.values import number

State = dict[Any, Any]

# Where these are all the state, as for SGD and Lion, zeros step as no state does.
_PLAIN_MOMENTA = frozenset({"momentum_buffer", "exp_avg"})


def scatter_state(save: Save, old: dict[str, Any], new: dict[str, Any]) -> list[State]:
    """The `state` of each rank's optimizer."""
    before, after = old["state"], section(new, "state")
    if not differs(before, after):
        return [share.state for share in save.shares]
    ids = {
        name: own
        for group in old["param_groups"]
        for name, own in zip(group["param_names"], group["params"], strict=True)
    }
    if not after.keys() <= before.keys():
        raise Refused(tr("DeepSpeed's files have no place for state that they did not have."))
    states = [dict(share.state) for share in save.shares]
    for position, group in enumerate(save.shares[0].groups):
        for at in group["params"]:
            flat = save.flats[at]
            was, becomes = (
                [section(one.get(ids[own.name])) for own in flat.parameters] for one in (before, after)
            )
            if not differs(was, becomes):
                continue
            if not any(becomes):
                for state in states:
                    state.pop(at, None)
                continue
            if not all(becomes):
                becomes = _with_zeros(flat, was, becomes, new["param_groups"][position], position)
            pieces = _pieces(flat, [one[at] for one in states], was, becomes)
            for state, own in zip(states, pieces, strict=True):
                state[at] = own
    return states


def _with_zeros(
    flat: Flat, was: list[State], becomes: list[State], group: State, position: int
) -> list[State]:
    """For a flat of which only some parameters start afresh."""
    if not was[0].keys() <= _PLAIN_MOMENTA or number(group.get("dampening")):
        fresh = [one.name for one, state in zip(flat.parameters, becomes, strict=True) if not state]
        raise Refused(
            tr(
                "Under DeepSpeed, {names} cannot start afresh alone: group {number} counts the steps of its "
                "parameters together, and fresh moments with an old count step too far. You can reset "
                "the whole group ({reset}).",
                names=text.some(fresh, 2),
                number=position,
                reset=Remedy("reset_momentum", position),
            )
        )
    return [
        state or {key: _zeros_like(value) for key, value in old.items()}
        for old, state in zip(was, becomes, strict=True)
    ]


def _zeros_like(value: Any) -> Any:
    return StoredTensor.holding(0, value.dtype, value.shape) if isinstance(value, Tensor) else value


def _pieces(flat: Flat, ranks: list[State], was: list[State], becomes: list[State]) -> list[State]:
    """`ranks` has each rank's state of this flat."""
    keys = list(becomes[0])
    if any(state.keys() != set(keys) for state in becomes):
        raise _not_alike(flat)
    edited = [{key: state[key] for key in keys if key in state} for state in ranks]
    like = next((key for key, value in ranks[0].items() if is_per_element(key, value)), None)
    for key in keys:
        values = [state[key] for state in becomes]
        if not differs([state.get(key) for state in was], values):
            continue
        is_saved = key in ranks[0]
        if not (is_per_element(key, ranks[0][key]) if is_saved else isinstance(values[0], Tensor)):
            if len({repr(number(value)) for value in values}) > 1:
                raise _not_alike(flat)
            pieces: Sequence[Any] = [values[0]] * len(ranks)
        elif like is not None and _are_whole(flat, values, ranks[0][key if is_saved else like]):
            pieces = flat.scatter(values, [state[like] for state in ranks])
        else:
            raise Refused(
                tr("DeepSpeed loads {key} only with the shape and the dtype that it saved.", key=key)
            )
        for state, piece in zip(edited, pieces, strict=True):
            state[key] = piece
    return edited


def _are_whole(flat: Flat, values: list[Any], piece: StoredTensor) -> bool:
    return all(
        isinstance(value, StoredTensor)
        and value.contiguous
        and (value.shape, value.dtype) == (one.shape, piece.dtype)
        for value, one in zip(values, flat.parameters, strict=True)
    )


def _not_alike(flat: Flat) -> Refused:
    names = text.some([one.name for one in flat.parameters], 2)
    return Refused(
        tr("DeepSpeed keeps one state for {names}, so that changes for all of them or for none.", names=names)
    )
