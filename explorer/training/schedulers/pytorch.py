"""The schedulers of torch.optim.lr_scheduler, and their subclasses."""

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.schedulers.base import Scheduler
from explorer.training.values.plain import plain


class TorchScheduler(Scheduler):
    def check_position(self) -> None:
        if self.rule != "OneCycleLR":
            return
        step, end = plain(self.fields["last_epoch"]), plain(self.fields["total_steps"])
        if step > end:
            raise Refused(tr("The cycle would be at step {step}, past its end at {end}.", step=step, end=end))
