"""Which averages load the compiler, and that they are right with and without it."""

import subprocess
import sys
from pathlib import Path

import paddle
import pytest
import torch

_AVERAGE = """
import os, sys, explorer
from explorer.core.compiling.evaluating import can_compile
from explorer.output.stages.prepare.average import compiler
{setup}
explorer.average(["a.pth", "b.pth"], {out!r}, force=True, **{options!r})
print(can_compile.cache_info().currsize and can_compile())
"""
_LARGE = "compiler._LEAST_VALUES = 1000"


@pytest.fixture
def mean():
    a, b = torch.randn(2, 1100, 1000, generator=torch.Generator().manual_seed(0)).unbind()
    save(a, "a.pth")
    save(b, "b.pth")
    return (a + b) / 2


def save(weight, name):
    torch.save({"fc.weight": weight.clone(), "fc.bias": torch.ones(1100)}, name)


def compiles(setup, out="out.pth", **options):
    script = _AVERAGE.format(setup=setup, out=out, options=options)
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


def test_only_writing_a_large_average_loads_the_compiler(mean):
    assert not compiles("")
    assert not compiles(_LARGE, dry_run=True)
    assert compiles(_LARGE, jobs=4)
    assert torch.equal(torch.load("out.pth")["fc.weight"], mean)


@pytest.mark.parametrize("jobs", [2, 4])
def test_four_workers_that_convert_leave_no_memory_for_the_compiler(mean, jobs):
    assert compiles(_LARGE, "out.pdparams", jobs=jobs) == (jobs == 2)
    assert torch.equal(torch.tensor(paddle.load("out.pdparams")["fc.weight"].numpy()), mean.T)


@pytest.mark.parametrize("jobs", [2, 4])
def test_nor_do_four_that_read_a_transposed_source(mean, jobs):
    save(torch.load("b.pth")["fc.weight"].T.contiguous().T, "b.pth")
    assert compiles(_LARGE, jobs=jobs) == (jobs == 2)
    assert torch.equal(torch.load("out.pth")["fc.weight"], mean)


@pytest.mark.parametrize(
    "obstacle",
    [
        "sys.modules['llvmlite'] = None",
        "import llvmlite.binding as llvm; llvm.check_jit_execution = lambda: os.stat('')",
        "import llvmlite.binding as llvm; llvm.get_host_cpu_features = lambda: {'f16c': False}",
    ],
    ids=["not installed", "forbidden", "old processor"],
)
def test_a_large_average_is_right_where_nothing_can_be_compiled(mean, obstacle):
    assert not compiles(f"{_LARGE}\n{obstacle}")
    assert torch.equal(torch.load("out.pth")["fc.weight"], mean)


def test_workers_that_find_the_compiler_missing_at_the_same_time_all_do_without():
    Path("llvmlite.py").write_text("import time; time.sleep(0.3); raise ModuleNotFoundError")
    for name in ("a.pth", "b.pth"):
        torch.save({"weight": torch.ones(8000, 1000)}, name)
    assert not compiles(_LARGE, jobs=4)
    assert torch.equal(torch.load("out.pth")["weight"], torch.ones(8000, 1000))
