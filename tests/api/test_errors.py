"""An error is whole wherever it is caught."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

import explorer
from explorer.core import errors
from explorer.core.checkpoint import NoSuchNode
from explorer.core.messages import remedies_in, tr
from explorer.core.remedies import Remedy

ERRORS = [
    errors.ChoiceNeeded("Which?", "pick", [Remedy("pick", "ema")]),
    errors.ValueNeeded("How much?", "lr", tr("Give it with {lr}.", lr=Remedy("set", blank="lr=X"))),
    errors.WouldNotHold("The script sets it.", "lr = 1"),
    errors.CutShort("It is cut short."),
    errors.Cancelled(),
    errors.WriteFailed("The disk is full."),
    NoSuchNode("There is nothing at x."),
]


def test_errors_cross_a_process_pool_whole():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        returned = pool.submit(list, ERRORS).result()
    assert [(type(one), str(one), vars(one)) for one in returned] == [
        (type(one), str(one), vars(one)) for one in ERRORS
    ]


def test_a_refusal_is_raised_from_a_process_pool():
    torch.save({"w": torch.ones(2)}, "a.pth")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        error = pool.submit(explorer.export, "a.pth", "no_extension").exception()
    assert type(error) is explorer.ChoiceNeeded
    assert error.setting == "to"


def test_remedies_cross_a_process_pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        (error,) = pool.submit(list, ERRORS[:1]).result()
    assert remedies_in(str(error)) == [Remedy("pick", "ema")]
