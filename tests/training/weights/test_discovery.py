"""What is taken for a model's weights."""

import pytest
import torch

import explorer


def test_a_table_of_integers_is_not_a_model():
    torch.save(([torch.ones(5, 3)], {"x": torch.tensor([0, 2, 5]), "y": torch.tensor([0, 1, 2])}), "data.pt")
    with pytest.raises(explorer.Refused, match="holds no model weights"):
        explorer.export("data.pt", "out.pth", weights_only=True)
