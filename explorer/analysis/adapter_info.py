"""What an adapter is, and how much it changes each layer."""

import math
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor
from explorer.training.adapters.adapter import Adapter

_ROWS_AT_ONCE = 1 << 14
# The last words of a layer's name in kohya's spelling, where they are several.
_LAST_WORDS = r"(to_[a-z]+(_0)?|[a-z]+_proj|proj_(in|out)|ff_net_\d(_proj)?|conv_shortcut|[^_]+)$"


def adapter_facts(adapter: Adapter) -> list[str]:
    """Short phrases, for one line. Nothing is read for them."""
    ranks = [layer.rank for layer in adapter.layers]
    alphas = [layer.alpha for layer in adapter.layers if layer.alpha is not None]
    facts = [tr("{method} adapter", method=adapter.method)]
    if ranks:
        facts.append(tr("rank {rank}", rank=_span(ranks)))
        facts.append(tr("alpha unknown") if adapter.lacks_alpha else tr("alpha {alpha}", alpha=_span(alphas)))
        facts.append(tr_count("{count:,} layer", "{count:,} layers", len(ranks)))
    if adapter.base_model:
        # TRANSLATORS: the model that an adapter was trained on.
        facts.append(tr("for {model}", model=adapter.base_model))
    return [text.printable(fact) for fact in facts]


def _span(values: list[int] | list[float]) -> str:
    least, most = text.number(min(values)), text.number(max(values))
    return least if least == most else f"{least}–{most}"


def targets_of(adapter: Adapter) -> list[str]:
    """The kinds of layer that it adapts, such as q_proj."""
    pattern = _LAST_WORDS if adapter.style == "kohya" else r"[^.]*(\.\d+)?$"
    found = (re.search(pattern, layer.module[-100:]) for layer in adapter.layers)
    return sorted({one[0] for one in found if one}, key=text.number_order)


def change_sizes(adapter: Adapter, progress: Progress) -> list[float]:
    """The Frobenius norm of what each layer adds to its weight. An unknown scale counts as 1.

    DoRA then rescales the sum, which takes the base to know.
    """
    from explorer.analysis.scan import executor

    tasks = (
        executor.Task(layer.up.nbytes + layer.down.nbytes, partial(_norm_of_product, layer.up, layer.down))
        for layer in adapter.layers
    )
    return [
        abs(1 if layer.scale is None else layer.scale) * norm
        for layer, norm in zip(adapter.layers, executor.run(tasks, progress), strict=True)
    ]


def _norm_of_product(up: Tensor, down: Tensor) -> float:
    """|BA|² is the sum of BᵀB × AAᵀ, element by element, and those are only rank × rank."""
    import numpy as np

    with np.errstate(all="ignore"):
        return math.sqrt(abs(float(np.sum(_gram(up, 0) * _gram(down, 1)))))


def _gram(factor: Tensor, long_axis: int) -> Array:
    """The dot products of its vectors along the axis that is not the rank, which may be a vocabulary."""
    import numpy as np

    rank, length = factor.shape[1 - long_axis], factor.shape[long_axis]
    total, box = np.zeros((rank, rank)), [slice(0, one) for one in factor.shape]
    for start in range(0, length, _ROWS_AT_ONCE):
        box[long_axis] = slice(start, min(start + _ROWS_AT_ONCE, length))
        vectors = np.moveaxis(factor.read(tuple(box)), 1 - long_axis, 0).reshape(rank, -1).astype(np.float64)
        total += vectors @ vectors.T
    return total


def adapter_info(adapter: Adapter, progress: Progress, measures: bool = True) -> dict[str, Any]:
    """As plain data. `rank` and `alpha` are None where the layers differ in them."""
    layers = adapter.layers
    sizes: Iterable[float | None] = change_sizes(adapter, progress) if measures else [None] * len(layers)
    return {
        "method": adapter.method,
        "style": adapter.style,
        "rank": _shared(layer.rank for layer in layers),
        "alpha": _shared(layer.alpha for layer in layers),
        "base_model": adapter.base_model,
        "targets": targets_of(adapter),
        "layers": [
            {
                "name": layer.name,
                "shape": list(layer.shape),
                "rank": layer.rank,
                "alpha": layer.alpha,
                "scale": layer.scale,
                "change": size,
            }
            for layer, size in zip(layers, sizes, strict=True)
        ],
        "saved": [one.name for one in adapter.saved],
        "problems": list(adapter.problems),
    }


def _shared(values: Iterable[float | None]) -> float | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
