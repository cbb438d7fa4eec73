"""Paddle counts steps only through powers of the betas. These functions go between the two.

A power is multiplied by its beta at each step, in float32. Replaying that gives the saved value to the last
bit, which a wrong beta all but never does. In the end a power sticks at a tiny value that depends on its
beta.
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from explorer.core.shapes import Array

# The exponents that a power may have.
_ANY = range(2**62)
_NONE = range(0)
_MAX_REPLAYED = 2_000_000
# Any beta's power has stuck after this many times 1 / (1 - beta) steps.
_STUCK_AFTER = 110
# Below this, float32 has too few digits to count by.
_SPENT = 1e-38
# The betas that people write.
_USUAL = (*(number / 100 for number in range(100)), 0.995, 0.997, 0.998, 0.999, 0.9995, 0.9999)
_USUAL_BETA1 = 0.9

# One parameter's powers, for each beta in turn.
Powers = tuple[float, ...]


@lru_cache(maxsize=len(_USUAL) + 8)
def _replayed(beta: float) -> Array:
    factors = np.full(min(int(_STUCK_AFTER / (1 - beta)), _MAX_REPLAYED), beta, np.float32)
    factors[0] = 1
    with np.errstate(under="ignore"):
        return np.multiply.accumulate(factors)


def power_of(beta: float, exponent: int) -> float:
    """What Paddle's float32 holds after so many multiplications."""
    powers = _replayed(beta)
    if exponent >= len(powers) and powers[-1] != powers[-2]:
        return beta**exponent
    return float(powers[min(exponent, len(powers) - 1)])


def _exact_exponents(beta: float, power: float) -> range:
    if not 0 <= power <= 1:
        return _NONE
    powers = _replayed(beta)
    first = len(powers) - int(np.searchsorted(powers[::-1], np.float32(power), "right"))
    if first < len(powers) and float(powers[first]) == power:
        return _ANY[first:] if powers[first] == powers[-1] == powers[-2] else range(first, first + 1)
    # float64 state, and state that another tool wrote, have no rounding to replay.
    for base in (beta, float(np.float32(beta))):
        if 0 < base < 1 and power > 0:
            exponent = round(math.log(power, base))
            if math.isclose(base**exponent, power, rel_tol=6e-8):
                return range(exponent, exponent + 1)
    return _NONE


def _near_exponents(beta: float, power: float) -> range:
    base = float(np.float32(beta))
    if not 0 < base < 1 or not 0 <= power <= 1:
        return _ANY if power == base else _NONE
    count = math.log(max(power, _SPENT), base)
    if power < _SPENT:
        return _ANY[int(count) :]
    slack = 0.05 + 1e-3 * count
    return range(math.ceil(count - slack), math.floor(count + slack) + 1)


def _shared(ranges: Sequence[range]) -> range:
    return range(max(one.start for one in ranges), min(one.stop for one in ranges))


def exponent_of(betas: Sequence[float], powers: Powers) -> tuple[int, bool] | None:
    """The exponent, and whether it is only the least that fits. None if the powers are not these betas'."""
    for exponents in (_exact_exponents, _near_exponents):
        if found := _shared([exponents(beta, power) for beta, power in zip(betas, powers, strict=True)]):
            is_open = found.stop == _ANY.stop
            return (found.start if is_open else found[len(found) // 2]), is_open
    return None


def recovered_betas(known: Sequence[float | None], saved: Collection[Powers]) -> tuple[float, ...] | None:
    """Fills in each None from the saved powers, if only one usual beta gives them all."""

    def candidates(position: int) -> list[float]:
        if (beta := known[position]) is not None:
            return [beta]
        found = {beta: [_exact_exponents(beta, one[position]) for one in saved] for beta in _USUAL}
        # A smaller beta's power has the same value on its way down, but only for one step.
        stuck = [beta for beta, ranges in found.items() if all(len(one) > 1 for one in ranges)]
        return stuck or [beta for beta, ranges in found.items() if all(ranges)]

    def fits(betas: tuple[float, ...], powers: Powers) -> bool:
        ranges = [
            _exact_exponents(beta, power) or _near_exponents(beta, power)
            for beta, power in zip(betas, powers, strict=True)
        ]
        return bool(_shared(ranges))

    choices = product(*map(candidates, range(len(known))))
    fitting = [betas for betas in choices if all(fits(betas, powers) for powers in saved)]
    # Once stuck, the power of 0.9 is also that of 0.88 and 0.89.
    fitting = [betas for betas in fitting if betas[0] == _USUAL_BETA1] or fitting
    return fitting[0] if len(fitting) == 1 else None
