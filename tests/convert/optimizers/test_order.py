"""Which layers could take each other's state without an error."""

import pytest

from explorer.convert.optimizers.order import torch_could_mix_up


@pytest.mark.parametrize(
    ("shapes", "could"),
    [
        ({"a.weight": (4, 4), "b.weight": (4, 4)}, True),
        ({"a.weight": (4, 4), "a.bias": (4,), "b.weight": (4, 3), "b.bias": (4,)}, False),
        ({"blocks.9.fc.weight": (4, 4), "blocks.10.fc.weight": (4, 4)}, False),
        ({"blocks.10.fc.weight": (4, 4), "blocks.9.fc.weight": (4, 4)}, True),
        ({"gamma": (4,), "beta": (4,)}, True),
        ({"frozen.weight": None, "b.weight": (4, 3)}, True),
    ],
)
def test_which_layers_torch_could_mix_up(shapes, could):
    assert torch_could_mix_up(shapes) == could
