"""Chooses whose config goes with weights that were fitted to a template: the template's, if it has one."""

import re
from dataclasses import replace

from explorer.output.stages.model_folder.source_files import ModelFiles, model_files
from explorer.output.stages.state import ExportState

_OF_A_TOKENIZER = r"(?i)(?!.*\.py$).*(token|vocab|merges|piece|spm|bpe|chat_template|tekken)"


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
    if not any(re.match(_OF_A_TOKENIZER, name) for name in others):
        others = {name: path for name, path in own.others.items() if re.match(_OF_A_TOKENIZER, name)} | others
    return replace(theirs, others=others, is_of_template=True)
