"""The stage that turns the selected weights into a model's folder, or a pipeline's."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.formats.json_files import JSON
from explorer.output.planning.inputs import FileSet
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.left_out import LEFT_OUT_NAMED
from explorer.output.stages.model_folder import remarks
from explorer.output.stages.model_folder.adapters import is_in_training_form
from explorer.output.stages.model_folder.kinds import TRANSFORMERS, kind_of
from explorer.output.stages.model_folder.model import PlannedModel, SideFiles, plan_model, take_adapter
from explorer.output.stages.model_folder.pipelines import rest_of_pipeline
from explorer.output.stages.model_folder.source_files import model_files
from explorer.output.stages.model_folder.template_files import files_for_fit, with_adapters_tokenizer
from explorer.output.stages.select.edits import dropped_paths
from explorer.output.stages.select.model import choose_model
from explorer.output.stages.state import ExportState
from explorer.output.targets import COPY
from explorer.output.write import stale
from explorer.output.write.modes import mode_of
from explorer.storage.locations import is_file, is_folder, open_source
from explorer.training.run.settings import ADAPTER_CONFIG
from explorer.training.weights.discovery import as_state_dict
from explorer.training.weights.state_dict import StateDict


def make_model_folder(export: ExportState) -> ExportState:
    assert export.folder is not None
    out = export.folder
    side_files: SideFiles = {}
    if export.is_whole_pipeline:
        models = {
            name: _planned(export, original, file) for name, original, file in _models_of_pipeline(export)
        }
        side_files, warnings = rest_of_pipeline(export.source, models, out)
        export = export.with_warnings(*warnings)
    else:
        models = {"": _planned(export, _chosen_model(export), export.file)}
    if not models:
        raise Refused(tr("Every weight would be dropped, so the output would have no tensors."))
    for model in models.values():
        side_files |= model.side_files
        export = _with_remarks(export, model)
    weights = [model.weights for model in models.values()]
    export = export.with_notes(*_account(export, side_files))
    if side_files:
        export = export.with_warnings(*remarks.on_old_files(side_files))
    return replace(
        export,
        files=tuple(weights),
        side_files=tuple(_output_files(side_files)),
        sharded_as=weights[0].path,
        superseded=tuple(old for file in weights[1:] for old in stale.other_forms(file.path)),
        folder_modes=_subfolders(out, [*(file.path for file in weights), *side_files]),
    )


def make_adapter_file(export: ExportState) -> ExportState:
    """A lone file under the name that peft loads gets the names that peft looks for."""
    if not is_in_training_form(export.file.root):
        return export
    planned = PlannedModel(export.file)
    take_adapter(planned, model_files(export.source, _chosen_model(export).path))
    return _with_remarks(export, planned).with_file(planned.weights)


def _with_remarks(export: ExportState, model: PlannedModel) -> ExportState:
    return export.with_notes(*model.notes).with_warnings(*model.warnings).with_omissions(model.omissions)


def _chosen_model(export: ExportState) -> StateDict:
    checkpoint, options = export.checkpoint, export.options
    return choose_model(checkpoint, options.pick, dropped_paths(checkpoint, options))


def _models_of_pipeline(export: ExportState) -> Iterator[tuple[str, StateDict, OutputFile]]:
    whole = export.file
    if export.converts or export.template:
        question = tr(
            "A conversion or a template is for one model, and {name} is a pipeline.", name=export.source.name
        )
        raise ChoiceNeeded(question, "pick", [Remedy("pick", name) for name in export.source.parts])
    for name, part in export.source.parts.items():
        original, left = as_state_dict(name, part.root), as_state_dict(name, whole.root.get(name))
        if original and left:
            metadata = part.metadata | whole.metadata if whole.target.holds_metadata == "any" else {}
            path = whole.path.parent / name / whole.path.name
            yield name, original, OutputFile(path, whole.target, Ordered(left.tensors), metadata)


def _planned(export: ExportState, original: StateDict, file: OutputFile) -> PlannedModel:
    files = with_adapters_tokenizer(export, model_files(export.source, original.path))
    files, folder = files_for_fit(export, files), file.path.parent
    kind = kind_of(files, list(file.root), export.layouts.output)
    if kind is TRANSFORMERS and is_file(folder / ADAPTER_CONFIG):
        raise Refused(
            tr(
                "{folder} holds an adapter, which from_pretrained would load with the model. Choose another "
                "folder.",
                folder=folder,
            )
        )
    planned = plan_model(export, original.path, file, files, kind)
    if files.is_of_template:
        planned.notes.append(tr("The config is the template's, from {folder}.", folder=files.folder))
    planned.warnings += remarks.on_config(export, files, kind, folder)
    planned.warnings += remarks.on_names(export, original, file.root, kind)
    return planned


def _account(export: ExportState, side_files: SideFiles) -> Iterator[str]:
    assert export.folder is not None
    names = [path.relative_to(export.folder).as_posix() for path in side_files]
    if names and export.template:
        yield tr("Carried over: {files}.", files=text.some(names, LEFT_OUT_NAMED))
    elif names:
        yield tr("Carried over from the source: {files}.", files=text.some(names, LEFT_OUT_NAMED))
    carried = {one for one in side_files.values() if not isinstance(one, dict)}
    rewritten = {path.name for path, one in side_files.items() if isinstance(one, dict)}
    left = [
        one.name
        for one in export.source.beside_tree
        if one.content not in carried and one.name.rpartition("/")[2] not in rewritten
    ]
    if left:
        yield tr("Not carried over: {files}.", files=text.some(left, LEFT_OUT_NAMED))


def _output_files(side_files: SideFiles) -> Iterator[OutputFile]:
    for path, content in side_files.items():
        if isinstance(content, dict):
            yield OutputFile(path, JSON, content)
        # A file that is where it should be is left alone.
        elif path not in FileSet([content]):
            source = open_source(content)
            source.release()
            yield OutputFile(path, COPY, source)


def _subfolders(out: Path, paths: list[Path]) -> dict[Path, int]:
    """Those that a folder which exists already may lack. They get its mode."""
    if not is_folder(out):
        return {}
    inner = {folder for path in paths for folder in path.parents if out in folder.parents}
    return dict.fromkeys(sorted(inner), mode_of(out))
