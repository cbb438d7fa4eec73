"""timm's schedulers. They compute one schedule, and multiply it by each group's lr_scale."""

from explorer.core.messages import tr
from explorer.formats.values import number
from explorer.training.schedulers.base import Scheduler
from explorer.training.verdict import Verdict


class TimmScheduler(Scheduler):
    mark = "param_group_field"
    leaves_out_lr_scale = True
    # It is told the step each time, and saves none.
    accounts_for_rates = False

    @property
    def kind(self) -> str:
        return "timm scheduler"

    @property
    def title(self) -> str:
        return tr("timm scheduler")

    @property
    def is_known(self) -> bool:
        return True

    @property
    def target(self) -> str:
        return str(self.fields[self.mark])

    @property
    def obeys_lr_scale(self) -> bool:
        """Only the order of two keys shows timm 0.8 or later. Editing base_values holds in every version."""
        keys = [key for key in self.fields if key in ("t_in_epochs", "noise_range_t")]
        return keys == ["t_in_epochs", "noise_range_t"]

    def follow_rates(self) -> None:
        if length := number(self.fields.get("warmup_t")):
            first = number(self.fields.get("warmup_lr_init")) or 0
            starts = (number(start) or 0 for start in self.fields["base_values"])
            self.fields["warmup_steps"] = [(start - first) / length for start in starts]


def lr_scale_verdict(is_known_to_obey: bool) -> Verdict:
    """For rates that were changed through the groups' lr_scale."""
    if is_known_to_obey:
        return Verdict("yes", tr("timm multiplies its schedule by each group's lr_scale, which was changed."))
    return Verdict(
        "depends",
        tr(
            "Each group's lr_scale was changed. That holds if your script multiplies its schedule by "
            "lr_scale, as MAE's does and timm has since 0.6."
        ),
    )
