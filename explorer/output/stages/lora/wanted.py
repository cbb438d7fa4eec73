"""Whether an export merges adapters. Any other loads no more of this package."""

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.output.stages.state import ExportState, Stage

_LORA_OPTIONS = ("lora_alpha", "lora_part", "lora_untie")


def with_adapters(stage: Stage) -> Stage:
    return lambda export: stage(export) if export.options.lora else export


def refuse_idle_lora_options(export: ExportState) -> ExportState:
    given = [Remedy(name) for name in _LORA_OPTIONS if name in export.options.chosen()]
    if given and not export.options.lora:
        raise Refused(
            tr(
                "{option} says how to merge an adapter. Give one with {lora}.",
                option=given[0],
                lora=Remedy("lora", blank="ADAPTER"),
            )
        )
    return export
