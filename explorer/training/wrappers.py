"""The segments that DataParallel and torch.compile put into weight names."""

from collections.abc import Iterable

_PARALLEL = "module"
_COMPILED = "_orig_mod"


def unwrapped(name: str, is_module: bool = False) -> str:
    """`name` without leading `module.` and without `_orig_mod.` anywhere.

    The last segment of a weight's name is the weight itself, so it is never a wrapper.
    """
    if _COMPILED not in name and not name.startswith(_PARALLEL):
        return name
    segments = name.split(".")
    leaf = [] if is_module else [segments.pop()]
    segments = [segment for segment in segments if segment != _COMPILED]
    while segments and segments[0] == _PARALLEL:
        del segments[0]
    return ".".join(segments + leaf)


def wrappers_in(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        if unwrapped(name) != name:
            if _parallel_depth(name):
                found[_PARALLEL + "."] = None
            if _COMPILED in name.split(".")[:-1]:
                found[_COMPILED + "."] = None
    return list(found)


def unevenly_wrapped(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that start with different numbers of `module.`.

    DataParallel wraps every name alike, so then `module` may be a real child of the model.
    """
    by_depth = {_parallel_depth(name): name for name in reversed(list(names))}
    return (by_depth[max(by_depth)], by_depth[min(by_depth)]) if len(by_depth) > 1 else None


def _parallel_depth(name: str) -> int:
    if not name.startswith((_PARALLEL, _COMPILED)):
        return 0
    modules = [segment for segment in name.split(".")[:-1] if segment != _COMPILED]
    return next((depth for depth, segment in enumerate(modules) if segment != _PARALLEL), len(modules))
