"""Gives the selected weights the form that their loader expects."""

from explorer.output.stages.state import ExportState


def fit_to_loader(export: ExportState) -> ExportState:
    if export.options.model_folder:
        from explorer.output.stages.model_folder.stage import make_model_folder

        return make_model_folder(export)
    if export.options.weights_only and export.file.path.stem == "adapter_model":
        from explorer.output.stages.model_folder.stage import make_adapter_file

        return make_adapter_file(export)
    return export
