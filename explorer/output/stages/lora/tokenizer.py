"""Gives a model folder the tokenizer that an adapter was trained with. It may have more tokens."""

import re
from dataclasses import replace

from explorer.convert.lora.merge import is_pipeline
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.output.stages.lora.adapters import GivenAdapter
from explorer.output.stages.model_folder.source_files import files_to_carry
from explorer.output.stages.model_folder.template_files import OF_A_TOKENIZER
from explorer.output.stages.state import ExportState

_VOCABULARY = r"tokenizer\.json|.*vocab.*|.*\.(model|tiktoken)|tekken\.json"


def with_tokenizer(export: ExportState, given: list[GivenAdapter]) -> ExportState:
    if not export.options.model_folder or is_pipeline(export.checkpoint):
        return export
    # Only an adapter that holds whole weights can have added tokens.
    for one in sorted(given, key=lambda one: not one.adapter.saved):
        if files := _tokenizer_in(one.folder):
            export = replace(export, tokenizer=files, adapter_files=(*export.adapter_files, *files.values()))
            return export.with_notes(
                tr("The tokenizer is the one that was saved with {adapter}.", adapter=one.adapter.name)
            )
    if any("vocab_size" in changes.get("text_config", changes) for changes in export.config_changes.values()):
        return export.with_warnings(
            tr("The adapter has another vocabulary, but no tokenizer. Copy its own into the output.")
        )
    return export


def _tokenizer_in(folder: Location | None) -> dict[str, Location]:
    carried = files_to_carry(folder) if folder else {}
    files = {name: path for name, path in carried.items() if re.match(OF_A_TOKENIZER, name)}
    return files if any(re.fullmatch(_VOCABULARY, name) for name in files) else {}
