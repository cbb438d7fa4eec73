"""Compiles a formula into a loop over arrays, for this processor."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numpy.typing import DTypeLike

from explorer.core.compiling.lanes import WIDTH, Lanes, vector_of

_INDEX = ir.IntType(64)


@cache
def _features() -> Any:
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:
        # On Apple silicon, the processor's name tells them.
        return binding.FeatureMap()


def require_support() -> None:
    """Raises OSError where a policy forbids new machine code, or float16 would need a library."""
    binding.check_jit_execution()
    if not _features().get("f16c", True):
        raise OSError


class Loop:
    """The formula gets a list of stand-ins, one for each input, and returns the output's."""

    def __init__(
        self, formula: Callable[[list[Any]], Any], inputs: Sequence[DTypeLike], out: DTypeLike
    ) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(
            cpu=binding.get_host_cpu_name(), features=_features().flatten(), jit=True
        )
        module = binding.parse_assembly(str(_module(formula, inputs, out)), binding.create_context())
        module.verify()
        # The code lives as long as its engine.
        self._engine = binding.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(inputs)))
        self._function = signature(self._engine.get_function_address("loop"))

    def __call__(self, inputs: Sequence[Any], out: Any) -> int:
        """Returns how many values it has filled: those of whole vectors. Other threads run meanwhile."""
        arrays = (out, *inputs)
        assert all(one.flags.c_contiguous and one.size == len(out) for one in arrays)
        if count := len(out) - len(out) % WIDTH:
            self._function(count, *(one.ctypes.data for one in arrays))
        return count


def _module(formula: Callable[[list[Any]], Any], inputs: Sequence[DTypeLike], out: DTypeLike) -> Any:
    module = ir.Module()
    parameters = [_INDEX, *[ir.PointerType()] * (1 + len(inputs))]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), "loop")
    count, target, *sources = function.args
    entry, body, end = (function.append_basic_block() for _ in range(3))
    code = ir.IRBuilder(entry)
    code.branch(body)

    def address(array: Any, dtype: DTypeLike) -> Any:
        return code.gep(array, [start], source_etype=vector_of(dtype).element)

    code.position_at_end(body)
    start = code.phi(_INDEX)
    values = [
        Lanes(code, code.load(address(array, dtype), typ=vector_of(dtype), align=1), dtype)
        for array, dtype in zip(sources, inputs, strict=True)
    ]
    code.store(formula(values).astype(out).vector, address(target, out), align=1)
    following = code.add(start, _INDEX(WIDTH))
    start.add_incoming(_INDEX(0), entry)
    start.add_incoming(following, body)
    code.cbranch(code.icmp_signed("<", following, count), body, end)

    code.position_at_end(end)
    code.ret_void()
    return module
