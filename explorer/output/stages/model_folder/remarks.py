"""Says where a model folder will not load as its source did."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from explorer.core import text
from explorer.core.messages import tr
from explorer.output.stages.model_folder.adapters import has_peft_names
from explorer.output.stages.model_folder.kinds import TRANSFORMERS, Kind
from explorer.output.stages.model_folder.source_files import LOADED_FILE, ModelFiles, entries_of
from explorer.output.stages.select.edits import renamer
from explorer.output.stages.state import ExportState
from explorer.storage.locations import is_file, is_folder
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped, wrappers_in


def on_config(export: ExportState, files: ModelFiles, kind: Kind, folder: Path) -> Iterator[str]:
    if kind.config is None or files.is_of_template:
        return
    if kind.config in files.configs:
        if export.converts:
            yield tr(
                "The weights are laid out for {output}, but the config is that of a model for {source}. It "
                "loads only in a library that has the same model under the same names.",
                output=export.layouts.output,
                source=export.layouts.source,
            )
        elif export.fit and not export.fit.is_by_name:
            yield tr(
                "The weights are those of the model in {template}, which has no {config} beside it. The "
                "folder gets the source's: bring it up to date with that model.",
                template=export.fit.template,
                config=kind.config,
            )
    elif is_file(folder / kind.config):
        yield tr(
            "The source has no {config}. The one that is in {folder} stays as it is, and was not checked.",
            config=kind.config,
            folder=folder,
        )
    else:
        yield tr(
            "There is no {config} for these weights in {source}, so from_pretrained will not load the folder "
            "until you copy the model's into it.",
            config=kind.config,
            source=files.folder,
        )


def on_names(export: ExportState, original: StateDict, keys: Collection[str], kind: Kind) -> Iterator[str]:
    """`keys` are those that the options leave."""
    options = export.options
    rename = renamer(options, strip_by_default=True)
    if options.rename and not export.template:
        renamed = [key for key in original.entries if rename(key) in keys and rename(key) != unwrapped(key)]
        if renamed:
            yield tr(
                "from_pretrained finds weights by their names, and will not load these unless the model has "
                "their new ones: {names}.",
                names=text.some(renamed),
            )
    if (options.drop or options.keep) and not (export.converts or export.template):
        dropped = [key for key in original.tensors if rename(key) not in keys]
        if dropped:
            yield tr(
                "from_pretrained will not load the dropped weights. If the model has them, it fails or "
                "starts them afresh: {names}.",
                names=text.some(dropped),
            )
    if wrappers := wrappers_in(keys):
        yield tr(
            "from_pretrained will not load weights whose names keep {wrappers}",
            wrappers=text.listed(wrappers),
        )
    if kind is TRANSFORMERS and has_peft_names(keys):
        yield tr(
            "The weights have the names of a model with an adapter, but the source has no "
            "adapter_config.json. from_pretrained will not load them."
        )


def on_old_files(written: Collection[Path]) -> Iterator[str]:
    folders = [folder for folder in dict.fromkeys(path.parent for path in written) if is_folder(folder)]
    old = [
        str(path)
        for folder in folders
        for path in entries_of(folder)
        if re.fullmatch(LOADED_FILE, path.name) and path not in written
    ]
    if old:
        yield tr(
            "These files are not from the source, but stay and will be loaded with it: {files}.",
            files=text.some(old),
        )
