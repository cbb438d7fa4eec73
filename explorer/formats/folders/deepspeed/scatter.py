"""Carries the edits of a gathered tree back into the files of every rank, or refuses them."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import ABSENT, changes, differs
from explorer.core.errors import Refused, WouldNotHold
from explorer.core.messages import sentences, tr
from explorer.core.objects import section
from explorer.core.paths import Location
from explorer.core.remedies import Command, Remedy
from explorer.formats.folders.deepspeed import schedules, without_zero
from explorer.formats.folders.deepspeed.engine import BOOKKEEPING, key_in_file
from explorer.formats.folders.deepspeed.rank_file import RankFile
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.scatter_state import scatter_state
from explorer.formats.values import number

_LISTS_OF_PARAMETERS = ("params", "param_names")
_NEEDED_KEYS = ("model", "optimizer", "lr_scheduler", "global_steps", "skipped_steps")
# Further down, a changed container is written whole. That ends a cycle.
_MAX_DEPTH = 8


def patched(own: Any, old: Any, new: Any, depth: int = 0) -> Any:
    """A rank's `own` value, with what changed from `old` to `new`. The rest stays the rank's."""
    if not differs(old, new):
        return own
    if depth == _MAX_DEPTH:
        return new
    if all(isinstance(one, dict) for one in (own, old, new)):
        result = copy(own)
        for key in old.keys() - new.keys():
            result.pop(key, None)
        for key, value in new.items():
            is_known = key in own and key in old
            result[key] = patched(own[key], old[key], value, depth + 1) if is_known else value
        return result
    if all(type(one) is list for one in (own, old, new)) and len(own) >= len(old) == len(new):
        return [patched(*three, depth + 1) for three in zip(own, old, new, strict=False)] + own[len(new) :]
    return new


def _with_value(holder: Any, keys: tuple[Any, ...], value: Any) -> Any:
    if not keys:
        return value
    result = copy(holder)
    result[keys[0]] = _with_value(holder.get(keys[0]), keys[1:], value)
    return result


def _settings(group: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in group.items() if key not in _LISTS_OF_PARAMETERS}


class Scatterer:
    def __init__(
        self,
        save: Save,
        root: dict[Any, Any],
        beside: Mapping[str, Checkpoint],
        scheduler_above: Location | None,
    ) -> None:
        self._save, self._old, self._beside, self._scheduler_above = save, root, beside, scheduler_above

    def __call__(self, root: Any) -> dict[Location, Checkpoint]:
        old = self._old
        if not isinstance(root, dict):
            raise self._only_in_export(tr("DeepSpeed resumes only from the whole tree."))
        changed = [key for key in old | root if differs(old.get(key, ABSENT), root.get(key, ABSENT))]
        for key in changed:
            self._require_place(key, root)
        if self._save.broken:
            reasons = (one.reason for one in self._save.broken)
            raise Refused(sentences(*reasons, tr("A resume reads that too, so nothing was edited.")))
        roots: dict[RankFile, Any] = {}
        if "model" in changed:
            self._scatter_model(root["model"], roots)
        if "optimizer" in changed:
            self._scatter_optimizer(root["optimizer"], roots)
        if own := [key for key in changed if key not in ("model", "optimizer", *self._beside)]:
            before, after = ({key_in_file(key): one[key] for key in own if key in one} for one in (old, root))
            for file in self._save.model_files:
                roots[file] = patched(roots.get(file, file.root), before, after)
        files = {file.path: file.checkpoint.with_root(edited) for file, edited in roots.items()}
        for name, part in self._beside.items():
            if name in changed:
                files[part.path] = part.with_root(patched(part.root, old[name], root[name]))
        return files

    def not_reached(self) -> str:
        assert self._scheduler_above is not None
        return tr(
            "The run's scheduler is in {file}, outside this folder. Open {folder} to get both.",
            file=self._scheduler_above.name,
            folder=self._scheduler_above.parent,
        )

    def _export(self, *options: Remedy) -> Command:
        folder = next((part.path.parent for part in self._beside.values()), self._save.folder)
        return Command("export", (str(folder),), options)

    def _only_in_export(self, problem: str) -> Refused:
        export = self._export(Remedy("out", "whole.pt"))
        advice = tr(
            "A whole checkpoint, which one process resumes, can take this change: {export}", export=export
        )
        return Refused(sentences(problem, advice))

    def _require_place(self, key: Any, root: dict[Any, Any]) -> None:
        if key not in root and (key in _NEEDED_KEYS or key in self._beside):
            raise self._only_in_export(tr("A resume from this folder needs {key}.", key=key))
        if key not in self._old and key in BOOKKEEPING:
            raise Refused(
                tr("DeepSpeed keeps something of its own under {key}. Choose another key.", key=key)
            )

    def _scatter_model(self, new: Any, roots: dict[RankFile, Any]) -> None:
        if self._save.shares or without_zero.is_wrapped(self._save):
            path = next(changes(self._old["model"], new)).path
            raise self._only_in_export(
                tr(
                    "DeepSpeed loads its master weights by their places in flat buffers, so the weights "
                    "cannot be changed, renamed or dropped here, as {name} would be.",
                    name=path or "model",
                )
            )
        file = self._save.model_files[0]
        roots[file] = _with_value(file.root, ("module",), new)

    def _scatter_optimizer(self, new: Any, roots: dict[RankFile, Any]) -> None:
        save, old = self._save, section(self._old, "optimizer")
        old_groups, new_groups = (section(one).get("param_groups", []) for one in (old, new))
        if save.shares or without_zero.is_wrapped(save):
            self._require_same_parameters(old, new)
        self._require_settings_held(old_groups, new_groups)
        if not save.shares:
            file = save.model_files[0]
            keys = without_zero.WRAPPED if without_zero.is_wrapped(save) else ("optimizer",)
            roots[file] = _with_value(roots.get(file, file.root), keys, new)
            return
        try:
            states = scatter_state(save, old, new)
        except Refused as error:
            raise self._only_in_export(str(error)) from None
        before, after = ([_settings(group) for group in groups] for groups in (old_groups, new_groups))
        for share, state in zip(save.shares, states, strict=True):
            edited = {"state": state, "param_groups": patched(share.groups, before, after)}
            roots[share.file] = _with_value(
                share.file.root, share.keys, share.wrapper[share.keys[1]] | edited
            )

    def _require_same_parameters(self, old: Any, new: Any) -> None:
        def members(optimizer: Any) -> list[list[Any]]:
            groups = section(optimizer).get("param_groups", ())
            return [[section(group).get(key) for key in _LISTS_OF_PARAMETERS] for group in groups]

        if self._save.shares and self._save.shares[0].is_elastic:
            # Not translated: code.
            code = '# Give the optimizer these settings where it is built, or in the config\'s "optimizer".'
            raise WouldNotHold(tr("With elastic_checkpoint, DeepSpeed saves and loads no settings."), code)
        if members(old) != members(new) or old.keys() != new.keys():
            reason = tr(
                "DeepSpeed flattens each group's parameters into one, so it resumes only with the groups "
                "that it saved. Whole groups can be edited, by their numbers. New groups need a new "
                "optimizer, whose moments start afresh, and the exported weights ({export}).",
                export=self._export(Remedy("out", "weights.pt"), Remedy("weights_only", True)),
            )
            # Not translated: code.
            code = (
                "# In place of load_checkpoint, before deepspeed.initialize gets the new optimizer:\n"
                'model.load_state_dict(torch.load("weights.pt"))'
            )
            raise WouldNotHold(reason, code)

    def _require_settings_held(self, old: list[dict[Any, Any]], new: list[dict[Any, Any]]) -> None:
        def is_changed(key: str) -> bool:
            # Without ZeRO the groups may have been split, so each parameter's value is what counts.
            before, after = ([group.get(key) for group in one for _ in group["params"]] for one in (old, new))
            return differs(before, after)

        if is_changed("betas"):
            schedules.require_momentum_held(self._save.saved)
        if not is_changed("lr") and not is_changed("initial_lr"):
            return
        if schedules.has_own_scheduler(self._save.saved):
            rates = [(number(a.get("lr")), number(b.get("lr")) or 0) for a, b in zip(old, new, strict=False)]
            factors = [float(f"{after / before:.12g}") if before else None for before, after in rates]
            raise schedules.overruled_rates(self._save.saved, factors if len(old) == len(new) else [None])
        if self._scheduler_above:
            raise Refused(sentences(self.not_reached(), tr("It would overwrite these rates after one step.")))
