"""The table of a plan: what becomes of each tensor, and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explorer.convert.weights.decision import Decision
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import origins
from explorer.core.messages import tr
from explorer.core.speed import paused_gc
from explorer.core.tensor import Tensor
from explorer.output.planning import actions
from explorer.output.planning.actions import Action
from explorer.output.planning.output_file import OutputFile

DROPPED = tr("dropped")


class LayerDecision(NamedTuple):
    layer: str
    decision: Decision


@dataclass(frozen=True)
class Reasons:
    """What the stages of an export know of single tensors, and the tensors themselves do not show."""

    # For a converted tensor: what its layer was decided to be.
    decisions: Mapping[Tensor, LayerDecision] = field(default_factory=dict)
    # Why a source tensor is left out, if it is. The default is for those that have no reason of their own.
    omissions: Mapping[Tensor, str] = field(default_factory=dict)
    default_omission: str = DROPPED


class PlanRow(NamedTuple):
    source: str
    target: str
    shape: tuple[int, ...]
    dtype: str
    actions: tuple[Action, ...]
    reason: str = ""
    # For a converted tensor: its layer, and the kinds to choose from if that needs a decision.
    layer: str | None = None
    choices: tuple[str, ...] = ()
    file: str = ""

    @property
    def action(self) -> str:
        """In fixed words, such as "rename, transpose"."""
        return actions.fixed_words(self.actions)

    @property
    def action_label(self) -> str:
        return actions.label(self.actions)

    @property
    def is_left_out(self) -> bool:
        return actions.LEAVE_OUT in self.actions

    def as_document(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "target": self.target,
            "shape": self.shape,
            "dtype": self.dtype,
            "action": self.action,
            "reason": self.reason,
            "layer": self.layer,
            "choices": self.choices,
            "file": self.file,
        }


def plan_rows(source: Checkpoint, files: list[OutputFile], reasons: Reasons) -> list[PlanRow]:
    with paused_gc():
        return sorted(_rows(source, files, reasons), key=lambda row: not row.choices)


def _rows(source: Checkpoint, files: list[OutputFile], reasons: Reasons) -> Iterator[PlanRow]:
    source_paths: dict[Tensor, list[str]] = defaultdict(list)
    for path, tensor in source.tensors:
        source_paths[tensor].append(path)
    used: set[Tensor] = set()
    for file in files:
        name = file.path.name
        for path, tensor in file.index.tensors:
            inputs, operations = origins(tensor)
            used.update(inputs)
            # Of the paths that a shared tensor has, the one that it keeps says the most.
            known = [source_paths[one] for one in inputs if one in source_paths]
            origin = " + ".join(path if path in paths else paths[0] for paths in known)
            done = _copying(origin, path, inputs[0], file) + [Action(*one) for one in operations]
            row = PlanRow(
                origin, path, tensor.shape, tensor.dtype.name, tuple(done) or (actions.COPY,), file=name
            )
            decided = reasons.decisions.get(tensor)
            yield _with_decision(row, *decided) if decided else row
    for path, tensor in source.tensors:
        if tensor not in used:
            reason = reasons.omissions.get(tensor, reasons.default_omission)
            yield PlanRow(path, "", tensor.shape, tensor.dtype.name, (actions.LEAVE_OUT,), reason)


def _copying(source: str, target: str, tensor: Tensor, file: OutputFile) -> list[Action]:
    """What happens to a tensor's name and place, whatever happens to its values."""
    if not source:
        return [actions.ADD]
    done = []
    if target and "+" not in source and source.rpartition("/")[2] != target.rpartition("/")[2]:
        done.append(actions.RENAME)
    if tensor.device != "cpu" and not file.keep_devices:
        done.append(actions.TO_CPU)
    return done


def _with_decision(row: PlanRow, layer: str, decision: Decision) -> PlanRow:
    if decision.certainty == "open":
        return row._replace(
            actions=(actions.DECIDE,), reason=decision.reason, layer=layer, choices=decision.choices
        )
    if not decision.reason:
        reason = ""
    elif decision.certainty == "inferred":
        reason = tr("{kind}, inferred: {reason}", kind=decision.kind, reason=decision.reason)
    else:
        reason = tr("{kind}: {reason}", kind=decision.kind, reason=decision.reason)
    return row._replace(reason=reason, layer=layer)
