"""Gathers one save of DeepSpeed into the tree that a single process would have saved."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from explorer.core import text
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.objects import section
from explorer.core.paths import Location
from explorer.core.speed import paused_gc
from explorer.formats.failures import Damaged, parsing
from explorer.formats.folders.deepspeed import without_zero
from explorer.formats.folders.deepspeed.agreement import differences, disagreements
from explorer.formats.folders.deepspeed.engine import OWN_CLASSES, run_state, settings_of
from explorer.formats.folders.deepspeed.optimizer import gather_optimizer
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.scatter import Scatterer
from explorer.formats.folders.deepspeed.specs import DEEPSPEED
from explorer.formats.folders.deepspeed.weights import Weights, gather_weights

_MAX_REASONS = 3
_STAGES = (0, 1, 2, 3)


def read_save(
    folder: Location, beside: Checkpoint | None = None, scheduler_above: Location | None = None
) -> Checkpoint:
    """`beside` has a trainer's files as its parts. `scheduler_above` is such a file that is not opened."""
    save = Save(folder)
    try:
        with paused_gc():
            save.open()
            if save.is_stage_3 and not save.shares:
                raise Damaged(sentences(*(one.reason for one in save.broken[:_MAX_REASONS])))
            with parsing(save.model_files[0].file):
                checkpoint = _gathered(save, beside)
    except BaseException:
        for one in save.files:
            one.file.close()
        if beside:
            beside.close()
        raise
    scatter = Scatterer(save, checkpoint.root, beside.parts if beside else {}, scheduler_above)
    notes = [*checkpoint.notes, scatter.not_reached()] if scheduler_above else checkpoint.notes
    return replace(checkpoint, scatter=scatter, notes=tuple(notes))


def _gathered(save: Save, beside: Checkpoint | None) -> Checkpoint:
    if without_zero.is_wrapped(save):
        without_zero.name_masters(save)
    weights = gather_weights(save)
    root: dict[Any, Any] = {"model": weights.state_dict}
    unread = [*save.broken, *([] if _lacks_frozen(save) else _lacking(weights))]
    if save.shares:
        root["optimizer"], uncut = gather_optimizer(save)
        unread += _uncut(uncut)
    elif without_zero.is_wrapped(save):
        root["optimizer"] = section(save.saved, *without_zero.WRAPPED)
        reason = tr(
            "The file does not show which weight each belongs to, so the weights are the 16-bit ones."
        )
        unread.append(Unread(tr("the master weights"), reason))
    elif save.saved.get("optimizer") is not None:
        root["optimizer"] = save.saved["optimizer"]
    root |= run_state(save.saved)
    parsed = [save.model_files[0], *save.distinct_model_files.values(), *(one.file for one in save.shares)]
    rest = beside or Checkpoint.joining(save.folder, DEEPSPEED.identity, {})
    root |= rest.root
    return replace(
        rest,
        path=save.folder,
        format=DEEPSPEED.identity._replace(title=_title(save)),
        root=_with_fitted_schedulers(root),
        parts={},
        files=(*(one.file for one in save.files), *rest.files),
        names=rest.names.union(*(one.checkpoint.names for one in parsed)) - OWN_CLASSES,
        side_data=(settings_of(save), *rest.side_data),
        duplicates=tuple(SideData(one.path.name, one) for one in save.model_files),
        unread=(*unread, *rest.unread),
        disagreements=tuple(disagreements(save)),
        notes=(*_notes(save), *rest.notes),
    )


def _title(save: Save) -> str:
    stage = 3 if save.is_stage_3 else save.zero_config.get("stage", 0)
    if stage not in _STAGES or not stage:
        return DEEPSPEED.title
    return tr_count(
        "DeepSpeed ZeRO-{stage} of {count:,} rank",
        "DeepSpeed ZeRO-{stage} of {count:,} ranks",
        save.ranks,
        stage=stage,
    )


def _with_fitted_schedulers(root: dict[Any, Any]) -> dict[Any, Any]:
    """DeepSpeed removes empty groups. A scheduler that was built earlier has rates that no group takes."""
    groups = section(root, "optimizer").get("param_groups")
    if not isinstance(groups, list) or not groups:
        return root

    def fitted(value: Any) -> Any:
        starts = value.get("base_lrs") if isinstance(value, dict) and "last_epoch" in value else None
        if not isinstance(starts, list) or len(starts) <= len(groups):
            return value
        per_group = (key for key, one in value.items() if isinstance(one, list) and len(one) == len(starts))
        return value | {key: value[key][: len(groups)] for key in per_group}

    return {key: value if key == "model" else fitted(value) for key, value in root.items()}


def _lacking(weights: Weights) -> list[Unread]:
    if not weights.lacking:
        return []
    name = tr_count("{count:,} weight", "{count:,} weights", len(weights.lacking))
    return [
        Unread(
            name, tr("The files name {keys}, but hold no values there.", keys=text.some(weights.lacking, 2))
        )
    ]


def _uncut(keys: list[str]) -> list[Unread]:
    if not keys:
        return []
    reason = tr(
        "Its {keys} cannot be cut into parameters, as it has no value for each element of a rank's share.",
        keys=text.some(keys),
    )
    return [Unread("optimizer/state", reason)]


def _lacks_frozen(save: Save) -> bool:
    """From stage 2 on, the file says so. Below that, only an adapter without its model shows it."""
    if save.zero_config.get("stage") in (2, 3):
        return save.saved.get("frozen_param_shapes", {}) is None
    return _is_adapter(save)


def _is_adapter(save: Save) -> bool:
    keys = [str(key) for key in save.saved["module"]]
    return any(".lora_A.default." in key for key in keys) and not any(".base_layer." in key for key in keys)


def _notes(save: Save) -> Iterator[str]:
    if _is_adapter(save):
        yield tr(
            "DeepSpeed saved the adapter without the frozen weights. Load it on top of the model that the "
            "run started from."
        )
    elif _lacks_frozen(save):
        yield tr(
            "The frozen weights were not saved (exclude_frozen_parameters). They are those of the model that "
            "the run started from."
        )
    if save.shares and save.shares[0].is_elastic:
        yield tr(
            "With elastic_checkpoint, DeepSpeed saves no rates or other settings. After loading this "
            "optimizer, set them in its groups."
        )
    if save.has_zero and not save.shares:
        yield tr(
            "Without every rank's share, the weights are those of the model file, not the master weights."
        )
    own = {key: value for key, value in run_state(save.saved).items() if key != "lr_scheduler"}
    differing = {
        str(key): None
        for file in save.distinct_model_files.values()
        for key, value in own.items()
        if any(differences(value, run_state(file.root).get(key)))
    }
    if differing:
        yield tr(
            "Each rank saved its own {keys}. The first rank's is shown.", keys=text.some(list(differing))
        )
