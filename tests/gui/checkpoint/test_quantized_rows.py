"""Quantized weights in the tree and the inspector."""

from tests.gui.actions import select
from tests.support import RUNS, needs_runs

pytestmark = needs_runs
WEIGHT = "model.layers.0.mlp.down_proj.weight"


def test_a_quantized_weight_has_its_true_shape_and_its_stored_size(user):
    tab = user.open(RUNS / "quantized/nf4_double")
    inspector, tree = select(user, tab, WEIGHT), tab.tensors.tree
    row = [user.cells(tree, column)[tree.currentIndex().row()] for column in (1, 2, 4)]
    assert row == ["64×96", "nf4", "3.07 kB"]
    assert "Stored as bitsandbytes nf4" in inspector.facts.text()


def test_a_listing_leaves_out_the_scales_and_says_so(ckpt):
    printed = ckpt("info", RUNS / "quantized/nf4_double").out
    assert "absmax" not in printed
    assert "and 70 tensors of scales" in printed
