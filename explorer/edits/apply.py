"""Applies a list of edits, and reports what they amount to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change, changes
from explorer.core.errors import Refused, WouldNotHold
from explorer.core.speed import paused_gc
from explorer.edits import scripts
from explorer.edits.draft import Draft, Edit, Tuning
from explorer.edits.verdicts import judge_rates
from explorer.training.groups.multipliers import Bases, bases_of
from explorer.training.naming.names import namings
from explorer.training.optimizers.finding import Optimizer, copied_optimizers, optimizers
from explorer.training.trainers import trainer_of
from explorer.training.verdict import Verdict


@dataclass(frozen=True)
class Edited:
    original: Checkpoint
    checkpoint: Checkpoint
    changes: list[Change] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tunings: dict[str, Tuning] = field(default_factory=dict)

    def bases(self, optimizer: Optimizer) -> Bases:
        return bases_of(self.checkpoint, optimizer)

    def regrouped(self) -> list[Optimizer]:
        tunings = self.tunings
        return [
            one for one in optimizers(self.checkpoint) if one.path in tunings and tunings[one.path].regrouped
        ]

    def regrouping_code(self) -> str:
        return "\n\n".join(next(iter(self.scripts(one).values()), "") for one in self.regrouped())

    def scripts(self, optimizer: Optimizer) -> dict[str, str]:
        """Code that builds the optimizer's groups, for each framework that can."""
        naming, bases = namings(self.checkpoint)[optimizer], self.bases(optimizer)
        if optimizer.framework == "paddle":
            return {}
        found = {
            "torch": scripts.torch_script(optimizer, naming, self.tunings.get(optimizer.path)),
            "mmengine": scripts.paramwise_config(optimizer, naming, bases),
            "paddle": scripts.paddle_equivalent(optimizer, naming, bases),
        }
        if trainer_of(self.checkpoint).groups_from_config:
            found = {"mmengine": found["mmengine"], **found}
        return {name: code for name, code in found.items() if code}


def apply_edits(checkpoint: Checkpoint, edits: Sequence[Edit]) -> Edited:
    if not edits:
        return Edited(checkpoint, checkpoint)
    with paused_gc():
        draft = Draft(checkpoint)
        for edit in edits:
            edit.apply(draft)
        for path, tuning in list(draft.tunings.items()):
            optimizer = next((one for one in optimizers(draft.checkpoint) if one.path == path), None)
            if optimizer is None:
                continue
            if tuning.wishes:
                code = scripts.paddle_wishes(draft.naming(optimizer), tuning.wishes)
                raise WouldNotHold(
                    "A Paddle file holds no param groups, so it cannot hold multipliers.", code
                )
            if tuning.betas and not tuning.used_betas:
                raise WouldNotHold(
                    "A Paddle file holds no betas.",
                    f"beta1, beta2 = {tuning.betas!r}  # the optimizer's arguments",
                )
            judge_rates(draft, optimizer)
            if tuning.regrouped:
                _note_regrouping(draft, optimizer)
        _update_copies(checkpoint, draft)
        draft.refresh()
        found = list(changes(checkpoint.root, draft.checkpoint.root))
    return Edited(
        checkpoint, draft.checkpoint, found, draft.verdicts if found else [], draft.notes, draft.tunings
    )


def _update_copies(original: Checkpoint, draft: Draft) -> None:
    """Whichever of an optimizer and its copy the script resumes from, it gets the new settings."""
    now = {optimizer.path: optimizer for optimizer in optimizers(draft.checkpoint)}
    for copy, apart in copied_optimizers(original).items():
        if copy.path not in now or apart.path not in draft.tunings:
            continue
        if draft.tunings[apart.path].regrouped:
            raise Refused(
                f"The scheduler was saved as an object, with its own copy of the optimizer at {copy.path}, "
                "whose groups cannot be changed. Select whole groups, or export the file without it."
            )
        for stale, group in zip(now[copy.path].groups, now[apart.path].groups, strict=False):
            stale.fields.update(group.settings)


def _note_regrouping(draft: Draft, optimizer: Optimizer) -> None:
    draft.note("The groups changed. Torch pairs state by position, so the script must build the same groups.")
    if trainer_of(draft.checkpoint).groups_from_config and any(group.size > 1 for group in optimizer.groups):
        draft.note(
            "A paramwise_cfg builds one group per parameter. To get one, split that far (--one-group-each)."
        )
