"""The coming rates, against real torch."""

import pytest

import explorer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import schedulers
from explorer.training.schedulers.forecast import forecast
from tests.training.schedules import ALL, resumed_rates, save_after, times


@pytest.mark.parametrize("name", ALL)
def test_forecast_is_what_torch_does_or_absent(name):
    real = resumed_rates(save_after(5, ALL[name]), ALL[name])
    with explorer.open("in.pth") as checkpoint:
        ours = [forecast(schedulers(checkpoint), group, 20) for group in optimizers(checkpoint)[0].groups]
    undetermined = name in ("Multiplicative", "Lambda", "Plateau", "SWA")
    assert ours == ([None, None] if undetermined else [times(1, rates) for rates in real])
