"""Chooses whose config and tokenizer go with the weights: the source's, a template's or an adapter's."""

import re
from dataclasses import replace

from explorer.output.stages.model_folder.source_files import ModelFiles, model_files
from explorer.output.stages.state import ExportState

OF_A_TOKENIZER = r"(?i)(?!.*\.py$).*(token|vocab|merges|piece|spm|bpe|chat_template|tekken)"


def files_for_fit(export: ExportState, own: ModelFiles) -> ModelFiles:
    """`own` are the source's."""
    template, fit = export.template, export.fit
    is_same_model = fit is None or (fit.is_by_name and not export.converts)
    if template is None or (is_same_model and own.configs):
        return own
    theirs = model_files(template.checkpoint, template.model.path)
    # One config beside both files is the template's only if a library saved the template with it.
    if not theirs.configs or (theirs.folder == own.folder and not theirs.is_named_by_library):
        return own
    others = theirs.others
    if not any(re.match(OF_A_TOKENIZER, name) for name in others):
        others = {name: path for name, path in own.others.items() if re.match(OF_A_TOKENIZER, name)} | others
    return replace(theirs, others=others, is_of_template=True)


def with_adapters_tokenizer(export: ExportState, files: ModelFiles) -> ModelFiles:
    """None of the source's is left, as a loader would mix the two."""
    if not export.tokenizer:
        return files
    rest = {name: path for name, path in files.others.items() if not re.match(OF_A_TOKENIZER, name)}
    return replace(files, others={**rest, **export.tokenizer})
