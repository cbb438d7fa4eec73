"""Keeps quantized codes and their scales together when weights are dropped or renamed."""

from collections.abc import Mapping
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.formats.quantized import Quantized, quantized_among, split_key


def dropped_together(fields: Mapping[Any, Any], keys: set[Any], spares_scales: bool) -> set[Any]:
    """The keys to drop in place of these. Scales go and stay with their codes.

    Scales that are to go alone are refused, or else spared.
    """
    found = quantized_among(fields)
    kept = [one for one in found if one.key not in keys]
    needed = {key for one in kept for key in one.scale_keys}
    for one in kept:
        if not spares_scales and not keys.isdisjoint(one.scale_keys):
            raise Refused(sentences(_meaningless(one), tr("Keep or drop them together.")))
    return keys.union(*(one.scale_keys for one in found)) - needed


def renamed_together(fields: Mapping[Any, Any], moves: dict[str, str]) -> dict[str, str]:
    """With moves for the scales of codes that go to another layer. A loader finds scales by their names."""
    found, moves = quantized_among(fields), dict(moves)
    for one in found:
        old, new = split_key(one.key)[0], split_key(moves.get(one.key, one.key))[0]
        if old != new:
            moves |= {key: new + key.removeprefix(old) for key in one.scale_keys if key not in moves}
    after = quantized_among({moves.get(key, key): value for key, value in fields.items()}) if found else []
    scales = {one.key: set(one.scale_keys) for one in after}
    for one in found:
        if scales.get(moves.get(one.key, one.key)) != {moves.get(key, key) for key in one.scale_keys}:
            advice = tr("The new names would part them. Rename their whole layer.")
            raise Refused(sentences(_meaningless(one), advice))
    return moves


def _meaningless(one: Quantized) -> str:
    return tr(
        "{path} holds quantized codes, which mean nothing without {scales}.",
        path=one.key,
        scales=text.some(one.scale_keys),
    )
