"""Which averages load the compiler, and that the others do without it."""

import subprocess
import sys

import pytest
import torch

_AVERAGE = """
import sys, explorer
from explorer.core.compiling import evaluating
from explorer.output.stages.prepare.average import mean
{setup}
explorer.average(["a.pth", "b.pth"], {arguments})
print(evaluating.can_compile.cache_info().currsize and evaluating.can_compile())
"""
_LARGE = "mean._LEAST_COMPILED = 1000"


def loads_compiler(setup, arguments="'out.pth'", turned=False):
    a, b = torch.randn(2, 1100, 1000, generator=torch.Generator().manual_seed(0)).unbind()
    torch.save({"fc.weight": a.clone(), "fc.bias": torch.ones(1100)}, "a.pth")
    torch.save(
        {"fc.weight": b.t().contiguous().t() if turned else b.clone(), "fc.bias": torch.ones(1100)}, "b.pth"
    )
    script = _AVERAGE.format(setup=setup, arguments=arguments)
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    if arguments == "'out.pth'":
        assert torch.equal(torch.load("out.pth")["fc.weight"], (a + b) / 2)
    return printed.strip() == "True"


def test_only_a_large_average_loads_the_compiler():
    assert not loads_compiler("", "'small.pth'")
    assert loads_compiler(_LARGE)


@pytest.mark.parametrize(
    ("arguments", "turned"),
    [("'out.pth', dry_run=True", False), ("'out.pdparams'", False), ("'out.pth'", True)],
    ids=["plan", "conversion", "transposed source"],
)
def test_the_compiler_is_not_loaded_where_it_would_only_take_memory(arguments, turned):
    assert not loads_compiler(_LARGE, arguments, turned)


@pytest.mark.parametrize(
    "obstacle",
    [
        "sys.modules['llvmlite'] = None",
        "import os, llvmlite.binding as llvm; llvm.check_jit_execution = lambda: os.stat('')",
    ],
    ids=["not installed", "forbidden"],
)
def test_a_large_average_is_right_without_the_compiler(obstacle):
    assert not loads_compiler(f"{_LARGE}\n{obstacle}")
