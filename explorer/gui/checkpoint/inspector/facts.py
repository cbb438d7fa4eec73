"""The line under the inspector's title, which says what the selection is."""

from explorer.analysis.summary import own_bytes
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.messages import joined, tr, tr_count
from explorer.core.objects import Record
from explorer.core.tensor import Encoded, StoredTensor, Tensor
from explorer.documents.entries import Entry
from explorer.documents.settings_rows import SettingEntry
from explorer.training.run.settings import why_read_only
from explorer.training.trained import TRAINING_MEANINGS, training_of
from explorer.training.weights.kinds import weight_kinds

_KINDS = {
    "raw": tr("Raw weights: training changes these, and goes on from them."),
    "averaged": tr("Averaged weights: a running average of the raw ones, usually the set to evaluate."),
}


def remarks_on(checkpoint: Checkpoint, path: str) -> list[str]:
    kind, training = weight_kinds(checkpoint).get(path), training_of(checkpoint).get(path)
    disagreements = [one.reason for one in checkpoint.disagreements if one.name == path]
    if kind:
        return [_KINDS[kind], *disagreements]
    # That a weight is trained shows in the link to its group.
    return (
        [TRAINING_MEANINGS[training], *disagreements] if training and training != "trained" else disagreements
    )


def tensor_facts(tensor: Tensor) -> str:
    facts = [
        f"{tensor.dtype.name} {list(tensor.shape)}",
        tensor.device,
        tr_count("{count:,} element", "{count:,} elements", tensor.numel),
        text.size(own_bytes(tensor) if isinstance(tensor, Dequantized) else tensor.nbytes),
    ]
    if isinstance(tensor, StoredTensor) and tensor.storage.nbytes > tensor.nbytes:
        # TRANSLATORS: the tensor is a view of a larger storage, which has this size.
        facts.append(tr("a view of {size}", size=text.size(tensor.storage.nbytes)))
    if isinstance(tensor, Encoded) and tensor.device == "meta":
        facts.append(tr("saved with no values"))
    elif isinstance(tensor, Encoded):
        # TRANSLATORS: the field is such as "sparse".
        facts.append(tr("stored {form}", form=tensor.form))
    if tensor.dtype.kind == "complex":
        facts.append(tr("figures are of magnitudes"))
    return " · ".join(facts)


def how_quantized(tensor: Tensor) -> str:
    if not isinstance(tensor, Dequantized):
        return ""
    return tr(
        "Stored as {form}. The figures are of the values that its codes stand for.",
        form=text.listed(filter(None, [tensor.form, tensor.details])),
    )


def value_facts(entry: Entry) -> str:
    """Of a plain value, or of a branch apart from its tensors."""
    if isinstance(entry, SettingEntry):
        return entry.settings.problem or why_read_only(entry.settings.name)
    if type(entry.value) is not Record:
        return entry.note
    as_data = tr("{class_name}, shown as data: none of its code was run", class_name=entry.value.class_name)
    return joined(" · ", [entry.note, as_data])
