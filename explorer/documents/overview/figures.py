"""The few figures that head an overview."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.loading import CheckpointContents
from explorer.training.run.settings import CONFIG

if TYPE_CHECKING:
    from explorer.documents.overview.mapped import Mapped

# TRANSLATORS: of a model: how many blocks it repeats, the length of its hidden vectors, and its tokens.
BLOCKS, WIDTH, VOCABULARY = tr("Blocks"), tr("Width"), tr("Vocabulary")
PARAMETERS, TENSORS, SIZE = tr("Parameters"), tr("Tensors"), tr("Size")

# Not translated: keys of configs.
_IN_CONFIGS = {
    WIDTH: ("hidden_size", "n_embd", "d_model", "dim"),
    # TRANSLATORS: of a mixture of experts.
    tr("Experts"): ("num_experts", "num_local_experts", "n_routed_experts"),
    VOCABULARY: ("vocab_size",),
    tr("Classes"): ("num_classes",),
}
# Not translated: names of layers.
_TOKEN_TABLE = r"(^|\.)(embed_tokens|wte|shared|(word|tok|token)_emb[a-z]*)\.weight$"
_MAX_STAGES_SPELLED = 4


class Figure(NamedTuple):
    caption: str
    value: str
    # Where it comes from, if that is not plain.
    source: str = ""


def of_file(contents: CheckpointContents) -> list[Figure]:
    """These take no work, and so come with the first paint."""
    checkpoint = contents.checkpoint
    return _totals(contents.summary.parameters, len(checkpoint.tensors), checkpoint.size)


def of_part(mapped: Mapped) -> list[Figure]:
    return [*_blocks(mapped), *_totals(mapped.parameters, len(mapped.tensors), mapped.nbytes.total())]


def of_model(contents: CheckpointContents, mapped: Mapped) -> list[Figure]:
    """What the shapes show comes before the config, which may be another model's or be out of date."""
    found = {figure.caption: figure for figure in (*_from_config(contents), *_from_shapes(mapped))}
    return [*_blocks(mapped), *(found[caption] for caption in _IN_CONFIGS if caption in found)]


def _totals(parameters: int, tensors: int, nbytes: int) -> list[Figure]:
    counted = [Figure(PARAMETERS, text.count(parameters), f"{parameters:,}")] if parameters else []
    return [*counted, Figure(TENSORS, f"{tensors:,}"), Figure(SIZE, text.size(nbytes))]


def _blocks(mapped: Mapped) -> Iterator[Figure]:
    stages = [stage for panel in mapped.map.panels if len(panel.rows) > 1 for stage in panel.stages]
    if stages and mapped.parameters:
        counts = [stage.blocks for stage in stages]
        spelled = "+".join(map(str, counts)) if 1 < len(counts) <= _MAX_STAGES_SPELLED else f"{sum(counts):,}"
        yield Figure(BLOCKS, spelled, text.listed(f"{stage.title} ×{stage.blocks:,}" for stage in stages))


def _from_config(contents: CheckpointContents) -> Iterator[Figure]:
    config = next((one.values for one in contents.settings if one.name == CONFIG), {})
    for caption, keys in _IN_CONFIGS.items():
        if key := next((key for key in keys if type(config.get(key)) is int and config[key] > 0), None):
            yield Figure(caption, f"{config[key]:,}", f"{CONFIG}: {key}")


def _from_shapes(mapped: Mapped) -> Iterator[Figure]:
    panels = mapped.map.panels
    if len(panels) == 1:
        norms = (mapped.tensors[cell.main[0]] for cell in panels[0].cells if cell.minor)
        lengths = Counter(tensor.numel for tensor in norms if len(tensor.shape) == 1)
        if len(lengths) == 1:
            yield Figure(
                WIDTH, f"{next(iter(lengths)):,}", tr("Inferred from the length of the blocks' norms.")
            )
    for name in (name for cell in mapped.map.strip for name in cell.main):
        shape = mapped.tensors[name].shape
        if len(shape) == 2 and re.search(_TOKEN_TABLE, name):
            yield Figure(VOCABULARY, f"{shape[0]:,}", tr("Inferred from the shape of {name}.", name=name))
            return
