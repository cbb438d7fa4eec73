"""Says why some keys cannot be averaged, by source and key."""

import glob
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from explorer.core import text, tree
from explorer.core.errors import Refused
from explorer.core.messages import joined, tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.tensor import Encoded, Tensor
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.output.stages.prepare.average.lining_up import LinedUp
from explorer.output.stages.prepare.average.models import Model

# Beyond this many keys, the sources are hardly of one model, and dropping is no remedy.
_MOST_TO_DROP = 8


class Misfits(NamedTuple):
    """The keys on which one source and the base do not agree."""

    source: str
    base: str
    lacking: list[str]
    extra: list[str]
    # Each with the shapes or dtypes of the two.
    differing: dict[str, str]
    # Those of the source that do not read as numbers.
    unreadable: list[str]

    @property
    def keys(self) -> list[str]:
        return [*self.unreadable, *self.lacking, *self.extra, *self.differing]

    def among(self, kept: set[str]) -> "Misfits":
        return self._replace(
            lacking=[key for key in self.lacking if key in kept],
            extra=[key for key in self.extra if key in kept],
            differing={key: how for key, how in self.differing.items() if key in kept},
            unreadable=[key for key in self.unreadable if key in kept],
        )


def misfits_of(source: LinedUp, base: LinedUp) -> Misfits:
    ours, theirs = source.tensors, base.tensors
    differences = ((key, _difference(ours[key], theirs[key])) for key in theirs if key in ours)
    return Misfits(
        source.model.name,
        base.model.name,
        lacking=[key for key in theirs if key not in ours and key not in source.not_kept],
        extra=[key for key in ours if key not in theirs],
        differing={key: how for key, how in differences if how},
        unreadable=[*(key for key in ours if not _has_values(ours[key])), *_weights_in_objects(source.model)],
    )


def _difference(ours: Tensor, theirs: Tensor) -> str:
    if ours.shape != theirs.shape:
        return f"{text.shape(ours.shape)} ≠ {text.shape(theirs.shape)}"
    if ours.dtype.kind != theirs.dtype.kind and (ours.dtype.trainable or theirs.dtype.trainable):
        return f"{ours.dtype.name} ≠ {theirs.dtype.name}"
    return ""


def _has_values(tensor: Tensor) -> bool:
    is_meta = isinstance(tensor, Encoded) and tensor.form == "meta"
    return not is_meta and tensor.dtype.kind not in ("codes", "packed")


def _weights_in_objects(model: Model) -> Iterator[str]:
    """Such as the packed parameters of torch's quantized layers. They would be copied from one source."""
    for key, value in model.weights.entries.items():
        is_object = not isinstance(value, Tensor) and not key.endswith("_extra_state")
        if is_object and (is_special_tensor(value) or tree.index(value).tensors):
            yield key


def require_none(found: Sequence[Misfits], dropped: Sequence[str]) -> None:
    """Names the first source that has any."""
    if misfits := next((one for one in found if one.keys), None):
        keys = list(dict.fromkeys(key for one in found for key in one.keys))
        advice = tr(
            "To average the rest, use {drop}.", drop=Remedy("drop", [*dropped, *map(glob.escape, keys)])
        )
        raise Refused(joined("\n", [*_in_words(misfits), advice if len(keys) <= _MOST_TO_DROP else None]))


def _in_words(misfits: Misfits) -> Iterator[str]:
    files = {"file": misfits.source, "other": misfits.base}
    if misfits.unreadable:
        yield tr(
            "{file} has tensors whose values cannot be read, such as codes of an unknown quantization: "
            "{keys}.",
            file=misfits.source,
            keys=text.some(misfits.unreadable),
        )
        return
    if keys := misfits.lacking:
        yield tr_count(
            "{file} lacks {count:,} key that {other} has: {keys}.",
            "{file} lacks {count:,} keys that {other} has: {keys}.",
            len(keys),
            keys=text.some(keys),
            **files,
        )
    if keys := misfits.extra:
        yield tr_count(
            "{file} has {count:,} key that {other} lacks: {keys}.",
            "{file} has {count:,} keys that {other} lacks: {keys}.",
            len(keys),
            keys=text.some(keys),
            **files,
        )
    if keys := [f"{key} ({how})" for key, how in misfits.differing.items()]:
        yield tr_count(
            "{file} and {other} differ in the shape or type of {count:,} key: {keys}.",
            "{file} and {other} differ in the shape or type of {count:,} keys: {keys}.",
            len(keys),
            keys=text.some(keys),
            **files,
        )
