"""DeepSpeed's own schedulers save only their step, so a new rate must go into the config."""

import json
from collections.abc import Sequence
from typing import Any

from explorer.core.errors import WouldNotHold
from explorer.core.messages import sentences, tr
from explorer.core.objects import fields_of, section
from explorer.formats.values import number

# Each one's rates, the peak first. WarmupCosineLR scales the optimizer's own.
_RATES = {
    "WarmupLR": ("warmup_max_lr", "warmup_min_lr"),
    "WarmupDecayLR": ("warmup_max_lr", "warmup_min_lr"),
    "OneCycle": ("cycle_max_lr", "cycle_min_lr"),
    "LRRangeTest": ("lr_range_test_min_lr",),
}
_DIGITS = 12


def has_own_scheduler(saved: dict[Any, Any]) -> bool:
    """`saved` is a model file's root. One of torch's schedulers saves its rates, wherever it was built."""
    state = fields_of(saved.get("lr_scheduler"))
    return "last_batch_iteration" in state if state else bool(section(saved, "ds_config", "scheduler"))


def peak_rates(config: dict[Any, Any], groups: int) -> list[float]:
    """For each group. Empty if the config does not give them."""
    keys = _RATES.get(str(section(config, "scheduler").get("type")), ())
    peak = section(config, "scheduler", "params").get(keys[0]) if keys else None
    if peak is None and "scheduler" in config:
        peak = section(config, "optimizer", "params").get("lr")
    return _for_each_group(peak, groups)


def _for_each_group(given: Any, groups: int) -> list[float]:
    """Empty unless that is one rate for all, or one for each."""
    rates = [number(one) for one in (given if isinstance(given, list | tuple) else [given] * groups)]
    return [] if len(rates) != groups or None in rates else [rate or 0 for rate in rates]


def overruled_rates(saved: dict[Any, Any], factors: Sequence[float | None]) -> WouldNotHold:
    """`factors` has what each group's rate is multiplied by, or None where no factor says it."""
    reason = tr(
        "DeepSpeed builds this scheduler from the JSON config of the new run, and it overwrites the saved "
        "rates after one step."
    )
    config = section(saved, "ds_config")
    keys = _RATES.get(str(section(config, "scheduler").get("type")), ())
    change = _scaled(config, "scheduler", keys, factors)
    if change is None and len(set(factors)) == 1 and (keys or "scheduler" in config):
        change = _scaled(config, "optimizer", ("lr",), factors)
    if None in factors:
        # Not translated: code.
        return WouldNotHold(reason, '# In DeepSpeed\'s config, give each group its rates under "scheduler".')
    if change is None:
        # Not translated: code.
        code = "# Multiply each group's rates (the scheduler's, such as warmup_max_lr, or else lr) by: "
        return WouldNotHold(reason, code + ", ".join(map(repr, factors)))
    automatic = tr('Where the config says "auto", the Hugging Face Trainer fills in its learning_rate.')
    return WouldNotHold(sentences(reason, automatic), change)


def _scaled(
    config: dict[Any, Any], part: str, keys: Sequence[str], factors: Sequence[float | None]
) -> str | None:
    """That part of the config, with these rates scaled. None if it does not give the first of them."""
    params = section(config, part, "params")
    if not keys or params.get(keys[0]) is None or None in factors:
        return None
    scaled: dict[str, Any] = {}
    for key in (key for key in keys if params.get(key)):
        rates = _for_each_group(params[key], len(factors))
        if not rates:
            return None
        new = [
            float(f"{rate * (factor or 0):.{_DIGITS}g}") for rate, factor in zip(rates, factors, strict=True)
        ]
        scaled[key] = new[0] if len(set(new)) == 1 else new
    # Not translated: code.
    return f'# In DeepSpeed\'s config, under "{part}" and "params":\n{json.dumps(scaled)[1:-1]}'


def require_momentum_held(saved: dict[Any, Any]) -> None:
    scheduler = section(saved, "ds_config", "scheduler")
    if scheduler.get("type") == "OneCycle" and section(scheduler, "params").get("cycle_momentum", True):
        # Not translated: code.
        code = '# In DeepSpeed\'s config, under "scheduler" and "params":\n"cycle_momentum": false'
        raise WouldNotHold(tr("DeepSpeed's OneCycle sets the betas from the config at each step."), code)
