"""An export in words: its headline, and the ending of its suggested name."""

import re

from explorer.core import text
from explorer.core.messages import joined, tr, tr_count
from explorer.documents.states import DocumentState
from explorer.formats.registry import export_targets
from explorer.gui.export.source_facts import SourceFacts
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.saving.parts import changed_parts

_PRECISION_TAGS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_MAX_TAG = 40


def holds_tree(options: ExportOptions) -> bool:
    """Whether the format has a place for more than weights."""
    target = export_targets().get(options.to or "")
    return target is not None and target.holds == "tree"


def takes_everything(options: ExportOptions) -> bool:
    return holds_tree(options) and not (options.weights_only or options.model_folder)


def subject_of(options: ExportOptions, facts: SourceFacts) -> str:
    """What is written, as a noun."""
    chosen = facts.set_at(options.pick)
    if options.lora:
        return tr("Merged weights")
    if options.keep:
        return tr("Part of the weights")
    if options.pick is not None:
        return chosen.label if chosen else text.printable(options.pick)
    if facts.is_pipeline and options.model_folder:
        return tr("The whole pipeline")
    if takes_everything(options):
        return tr("The checkpoint") if options.drop else tr("The whole checkpoint")
    return tr("Weights")


def headline_of(subject: str, options: ExportOptions) -> str:
    target = export_targets().get(options.to or "")
    if target is None:
        return subject
    # TRANSLATORS: such as "EMA weights as float16 safetensors".
    if options.model_folder:
        if options.dtype:
            return tr("{what} as a {dtype} model folder", what=subject, dtype=options.dtype)
        return tr("{what} as a model folder", what=subject)
    if options.dtype:
        return tr("{what} as {dtype} {format}", what=subject, dtype=options.dtype, format=target.title)
    return tr("{what} as {format}", what=subject, format=target.title)


def size_of(plan: Plan) -> str:
    parts = [tr("about {size}", size=text.size(plan.size))]
    if plan.fit and plan.fit.has_optimizer:
        parts.append(tr("weights and optimizer"))
    else:
        parts.append(tr_count("{count:,} tensor", "{count:,} tensors", plan.tensor_count))
    if len(plan.files) > 1:
        parts.append(tr_count("{count:,} file", "{count:,} files", len(plan.files)))
    return joined(" · ", parts)


def about_edits(state: DocumentState) -> str:
    edited = state.edited
    if not edited.changes:
        return ""
    attached = [other.path for other in state.source.attached]
    if others := [name for name in changed_parts(edited) if edited.checkpoint.parts[name].path in attached]:
        return text.printable(
            tr("Your unsaved edits to {files} count only in a conversion.", files=text.some(others))
        )
    return tr("Your unsaved edits are included.")


def name_tag(job_tag: str, options: ExportOptions, facts: SourceFacts) -> str:
    """What tells the output from its source, such as _ema_fp16. Another format does so by its ending."""
    chosen = facts.set_at(options.pick)
    words = [job_tag, "merged" if options.lora else "", chosen.tag if chosen else options.pick or ""]
    if options.keep:
        words.append(options.keep[0] if len(options.keep) == 1 else "part")
    words.append(_PRECISION_TAGS.get(options.dtype or "", ""))
    plain = [re.sub(r"[\W_]+", "_", word).strip("_")[-_MAX_TAG:] for word in words]
    if tag := "".join(f"_{word}" for word in plain if word):
        return tag
    if options.model_folder:
        return "_model"
    if options.to != facts.format:
        return ""
    return "_weights" if options.weights_only else "_cpu"
