"""What a checkpoint is, in the few phrases that stand beside its name. It follows the edits."""

from pathlib import PurePath

from explorer.analysis.summary import Summary
from explorer.core import text
from explorer.core.checkpoint import Checkpoint, stored_bytes
from explorer.core.messages import tr
from explorer.training.run.architecture import architecture_of
from explorer.training.run.settings import ADAPTER_CONFIG, Settings


def headline_facts(
    checkpoint: Checkpoint, summary: Summary, settings: list[Settings], original: Checkpoint
) -> list[str]:
    """What the model is comes first, and how it was saved last. `original` is without the edits."""
    facts = summary.phrases
    ordered = (
        facts.missing,
        architecture_of(checkpoint, settings) or _adapter(settings),
        facts.contents,
        facts.number_types,
        _size_once_saved(checkpoint, original),
        facts.progress,
        facts.kinds_of_weights,
        facts.optimizers,
        facts.writer,
        facts.devices,
    )
    return [fact for fact in ordered if fact]


def _adapter(settings: list[Settings]) -> str:
    for one in settings:
        if one.name == ADAPTER_CONFIG:
            base = one.values.get("base_model_name_or_path")
            name = PurePath(base).name if type(base) is str else ""
            return tr("Adapter for {model}", model=name) if name else tr("Adapter")
    return ""


def _size_once_saved(checkpoint: Checkpoint, original: Checkpoint) -> str:
    if checkpoint is not original:
        before, after = (
            stored_bytes([tensor for _, tensor in one.tensors]) for one in (original, checkpoint)
        )
        if after != before:
            # A compressed file is smaller than its tensors.
            rest = max(0, original.size - before)
            return tr("about {size} once saved", size=text.size(after + rest))
    return text.size(original.size)
