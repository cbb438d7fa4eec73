"""The segments that DataParallel, torch.compile, FSDP and their like put into weight names."""

from collections.abc import Iterable

_PARALLEL = "module"
# No model has a child of such a name, so these are wrappers at any depth.
_ANYWHERE = frozenset(
    {
        "_orig_mod",  # torch.compile
        "_fsdp_wrapped_module",
        "_fpw_module",  # inside the FSDP of fairscale and of torch 1.x
        "_checkpoint_wrapped_module",  # activation checkpointing and offloading
        "_dmp_wrapped_module",  # TorchRec
        "_forward_module",  # Lightning's Fabric
    }
)


def _may_be_wrapped(name: str) -> bool:
    """Most names are not, and this is much quicker than splitting them."""
    return "_mod" in name or name.startswith(_PARALLEL)


def unwrapped(name: str, is_module: bool = False) -> str:
    """`name` without leading `module.` and without the other wrappers anywhere.

    The last segment of a weight's name is the weight itself, so it is never a wrapper.
    """
    if not _may_be_wrapped(name):
        return name
    segments = name.split(".")
    leaf = [] if is_module else [segments.pop()]
    segments = [segment for segment in segments if segment not in _ANYWHERE]
    while segments and segments[0] == _PARALLEL:
        del segments[0]
    return ".".join(segments + leaf)


def wrappers_in(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in filter(_may_be_wrapped, names):
        if _parallel_depth(name):
            found[f"{_PARALLEL}."] = None
        found.update({f"{segment}.": None for segment in name.split(".")[:-1] if segment in _ANYWHERE})
    return list(found)


def unevenly_wrapped(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that start with different numbers of `module.`.

    DataParallel wraps every name alike, so then `module` may be a real child of the model.
    """
    by_depth = {_parallel_depth(name): name for name in reversed(list(names))}
    return (by_depth[max(by_depth)], by_depth[min(by_depth)]) if len(by_depth) > 1 else None


def _parallel_depth(name: str) -> int:
    if not _may_be_wrapped(name):
        return 0
    modules = [segment for segment in name.split(".")[:-1] if segment not in _ANYWHERE]
    return next((depth for depth, segment in enumerate(modules) if segment != _PARALLEL), len(modules))
