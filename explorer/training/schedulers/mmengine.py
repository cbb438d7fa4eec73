"""mmengine's schedulers. They follow torch's rules, for any key of the groups, from `begin` to `end`."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.optimizers.base import Group
from explorer.training.schedulers.base import Scheduler
from explorer.training.values.plain import plain, store, tidy

# What mmengine saves as the end of a scheduler that has none.
_NO_END = 10**9
_LENGTHS = ("T_max", "total_steps")


class MmengineScheduler(Scheduler):
    mark = "param_name"
    starts_key = "base_values"
    steps_key = "_global_step"

    @property
    def kind(self) -> str:
        return "mmengine scheduler"

    @property
    def title(self) -> str:
        return tr("mmengine scheduler")

    @property
    def target(self) -> str:
        return str(self.fields[self.mark])

    @property
    def active_steps(self) -> tuple[Any, Any]:
        return plain(self.fields["begin"]), plain(self.fields["end"])

    @property
    def schedules_first_beta(self) -> bool:
        return self.fields.get("use_betas") is True

    def follow_setting(self, key: str, old: dict[Any, Any], run_lengths: Sequence[Any]) -> None:
        """The saved `begin` and `end` replace the config's, so `end` must make room for the new setting."""
        if not self.is_known:
            return
        fields, new = self.fields, plain(self.fields[key])
        begin = plain(fields["begin"])
        end = _NO_END if key != "end" and _ended_with_run(old, run_lengths) else self._end_after(key, old)
        if end <= begin:
            raise Refused(
                tr(
                    "The scheduler would end at {end}, which is not after its beginning at {begin}.",
                    end=end,
                    begin=begin,
                )
            )
        store(fields, "end", end)
        if key == "periods":
            store(fields, "cumulative_periods", list(accumulate(new)))
        if "total_iters" in fields:
            store(fields, "total_iters", end - begin - 1)
        for length in _LENGTHS:
            if key in ("begin", "end") and old.get(length) == _span(old):
                store(fields, length, end - begin)
        # It takes either floor, and the ratio wins.
        if key == "eta_min" and fields.get("eta_min_ratio") is not None:
            fields["eta_min_ratio"] = None
        if key == "last_step":
            store(fields, "_global_step", begin + new)
        store(fields, "last_step", max(-1, min(plain(fields["_global_step"]), end - 1) - begin))

    def _end_after(self, key: str, old: dict[Any, Any]) -> Any:
        """A length that filled the scheduler's span goes on filling it. Any other only pushes the end out."""
        new = plain(self.fields[key])
        begin, end = self.active_steps
        if key == "milestones":
            return max(end, begin + max(new, default=0) + 1)
        if key == "total_iters":
            return begin + new + 1
        if key == "periods":
            old_length, length = sum(old[key]), sum(new)
        elif key in _LENGTHS:
            old_length, length = old[key], new
        else:
            return end
        return begin + length if old_length == _span(old) else max(end, begin + length)

    def follow_setting_in_groups(self, key: str, groups: Sequence[Group]) -> None:
        """One-cycle saves these three settings, but steps by what it worked out from them."""
        if self.rule != "OneCycleLR" or key not in ("eta_max", "div_factor", "final_div_factor"):
            return
        fields, target = self.fields, self.target
        for group in groups:
            peak = plain(fields[key] if key == "eta_max" else group.fields[f"max_{target}"])
            if isinstance(peak, list | tuple):
                peak = peak[min(group.number, len(peak) - 1)]
            first = peak / plain(fields["div_factor"])
            store(group.fields, f"max_{target}", tidy(peak))
            store(group.fields, f"initial_{target}", tidy(first))
            store(group.fields, f"min_{target}", tidy(first / plain(fields["final_div_factor"])))
            store(fields["base_values"], group.number, tidy(first))


def _span(fields: dict[Any, Any]) -> Any:
    return fields["end"] - fields["begin"]


def _ended_with_run(fields: dict[Any, Any], run_lengths: Sequence[Any]) -> bool:
    """Where the config gave no end, the runner put in the run's length, which a resumed run may raise."""
    own_lengths = [*map(fields.get, _LENGTHS), sum(fields.get("periods", ()))]
    return fields["end"] in run_lengths and _span(fields) not in own_lengths and "total_iters" not in fields
