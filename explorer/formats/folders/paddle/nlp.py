"""Opens a folder of PaddleNLP's Trainer: its weights, optimizer, scheduler and state, each as a branch."""

import re
from dataclasses import replace
from typing import NamedTuple

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.folders.folder import Opener
from explorer.formats.folders.paddle import nlp_files as names
from explorer.formats.folders.paddle.nlp_optimizer import (
    SAVE_UNIFIED,
    joined_shares,
    open_shares,
    with_masters,
)
from explorer.formats.folders.paddle.nlp_safetensors import as_paddles
from explorer.formats.folders.paddle.specs import PADDLENLP_FOLDER
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.trainer_files import TRAINER_STATE
from explorer.formats.json_files import fields_in_json
from explorer.formats.paddle.specs import MASTER_ENDING

# Fixed words: they are PaddleNLP's arguments.
_SPLIT_BY = {
    "tp": "tensor_parallel_degree",
    "pp": "pipeline_parallel_degree",
    "moe": "use_expert_parallel",
    "shard": "sharding",
}
# With ignore_merge_optimizer, and no ranks to name.
_UNMERGED_OPTIMIZER, _UNMERGED_MASTERS = "optimizer.safetensors", "master_weights.safetensors"


class _Files(NamedTuple):
    folder: Location
    present: set[str]
    open_path: Opener

    def first(self, *wanted: str) -> str | None:
        return next((name for name in wanted if name in self.present), None)

    def open(self, name: str) -> Checkpoint:
        return self.open_path(self.folder / name)

    def of_ranks(self, holds: str) -> list[re.Match[str]]:
        return [match for match in names.rank_files(self.present) if match["holds"].endswith(holds)]


def open_paddlenlp(folder: Location, present: set[str], open_path: Opener) -> Checkpoint:
    files = _Files(folder, present, open_path)
    weights = _weights_file(files)
    listed = [weights, *(name for name in (names.SCHEDULER, names.SCALER, TRAINER_STATE) if name in present)]
    paths = [folder / name for name in listed if name]
    rest = open_parts(folder, PADDLENLP_FOLDER, paths, lambda path: as_paddles(open_path(path)))
    model = rest.parts.get(weights or "")
    parts = {weights: model} if weights and model else {}
    optimizer, unread = _optimizer_or_reason(files, model)
    whole = Checkpoint.joining(folder, PADDLENLP_FOLDER.identity, parts | optimizer | rest.parts)
    if model and model.format.framework == "torch":
        whole = replace(whole, format=whole.format._replace(framework="torch"))
    return replace(whole, unread=tuple(dict.fromkeys((*whole.unread, *rest.unread, *unread))))


def _weights_file(files: _Files) -> str | None:
    """A folder may have the weights in both forms. Those go with the optimizer that are in its form."""
    forms = [names.PLAIN_WEIGHTS, names.UNIFIED_WEIGHTS]
    if names.UNIFIED_OPTIMIZER in files.present:
        forms.reverse()
    found = files.first(*forms[0], *forms[1], names.FLEX_WEIGHTS, names.AUTO_PARALLEL)
    if found is None and (split := files.of_ranks("model_state")):
        raise _split_over_ranks(split)
    # With skip_save_model_weight, a resume takes the masters for the weights.
    return found or files.first(names.UNIFIED_MASTERS)


def _split_over_ranks(split: list[re.Match[str]]) -> Unsupported:
    kinds = dict.fromkeys(kind for match in split for kind in re.findall("[a-z]+", match["ranks"]))
    problem = tr(
        "{files} are what each rank saved for itself under {arguments}. Only the model's code says how "
        "they fit together.",
        files=text.some([match.string for match in split], 2),
        arguments=text.listed(_SPLIT_BY[kind] for kind in kinds),
    )
    return Unsupported(sentences(problem, SAVE_UNIFIED))


def _optimizer_or_reason(
    files: _Files, model: Checkpoint | None
) -> tuple[dict[str, Checkpoint], list[Unread]]:
    """The weights are of use without it. State that is whole but cannot be joined is no damage."""
    of_ranks = [match.string for match in files.of_ranks("optimizer")]
    name = files.first(names.UNIFIED_OPTIMIZER, names.OPTIMIZER, names.FLEX_OPTIMIZER, *of_ranks)
    if name is None:
        return {}, []
    try:
        optimizer = _open_optimizer(files, name, model)
    except SourceChanged:
        raise
    except Unsupported as error:
        return {}, [Unread(tr("the optimizer's state"), str(error))]
    except Unreadable as error:
        return {}, [Unread(name, str(error), needed=True, content=files.folder / name)]
    # The ranks' files together are what one process would have saved under the plain name.
    return {names.OPTIMIZER if name in of_ranks and name.endswith(".pdopt") else name: optimizer}, []


def _open_optimizer(files: _Files, name: str, model: Checkpoint | None) -> Checkpoint:
    if model and model.format.framework == "torch":
        raise Unsupported(
            tr(
                "The weights were saved in torch's layout, and the optimizer's state in Paddle's, so it "
                "does not fit them."
            )
        )
    if name == names.UNIFIED_OPTIMIZER:
        return _open_unified(files, model)
    if name == names.FLEX_OPTIMIZER and names.FLEX_MASTERS in files.present:
        return with_masters(files.open(name), files.open(names.FLEX_MASTERS), MASTER_ENDING)
    return files.open(name) if name in (names.OPTIMIZER, names.FLEX_OPTIMIZER) else _open_unmerged(files)


def _open_unified(files: _Files, model: Checkpoint | None) -> Checkpoint:
    fields = fields_in_json(files.folder / names.UNIFIED_OPTIMIZER)
    if fields.get("ckpt_quant_stage", "O0") != "O0":
        raise Unsupported(tr("The optimizer's state is quantized by ckpt_quant_stage, and is not decoded."))
    if "weight_map" not in fields and (files.of_ranks("optimizer") or _UNMERGED_OPTIMIZER in files.present):
        return _open_unmerged(files)
    optimizer = as_paddles(files.open(names.UNIFIED_OPTIMIZER))
    if model and model.name == names.UNIFIED_MASTERS:
        return optimizer
    if names.UNIFIED_MASTERS in files.present:
        return with_masters(optimizer, files.open(names.UNIFIED_MASTERS))
    # With skip_save_model_weight the masters are saved as the weights.
    if fields.get("master_weights") and model and any(one.dtype.size == 2 for _, one in model.tensors):
        raise Damaged(
            tr(
                "{index} says that there are master weights, but the folder lacks {file}.",
                index=names.UNIFIED_OPTIMIZER,
                file=names.UNIFIED_MASTERS,
            )
        )
    return optimizer


def _open_unmerged(files: _Files) -> Checkpoint:
    optimizer, masters = (
        _joined(files, "optimizer", _UNMERGED_OPTIMIZER),
        _joined(files, "master_weights", _UNMERGED_MASTERS),
    )
    assert optimizer is not None
    return with_masters(optimizer, masters) if masters else optimizer


def _joined(files: _Files, holds: str, alone: str) -> Checkpoint | None:
    """Sharding at stages 1 and 2 gives each rank whole parameters, so their files need only be merged."""
    split = files.of_ranks(holds)
    if not all(re.fullmatch(r"shard\d+", match["ranks"]) for match in split):
        raise _split_over_ranks(split)
    found = [match.string for match in split] or [name for name in [alone] if name in files.present]
    return as_paddles(joined_shares(open_shares([files.folder / name for name in found]))) if found else None
