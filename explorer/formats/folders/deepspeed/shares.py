"""What each rank saved of the optimizer, in whichever wrapper DeepSpeed put it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.core.objects import Record, section
from explorer.core.shapes import Shape, is_shape
from explorer.formats.failures import Damaged
from explorer.formats.folders.deepspeed.flats import Flat, SplitAsOne, SplitEach
from explorer.formats.folders.deepspeed.rank_file import RankFile
from explorer.formats.values import number

WRAPPER = "optimizer_state_dict"
# The key of the master weights, with that of the torch optimizer beside them.
_STAGE_3_KEYS = "fp32_flat_groups", "optimizer_state_dict"
_STAGE_2_KEYS = "single_partition_of_fp32_groups", "base_optimizer_state"


class Share(NamedTuple):
    """One rank's torch optimizer. Its parameters are the rank's pieces of the flats, which are `masters`."""

    file: RankFile
    # Where the file has the wrapper, and where that has the torch optimizer.
    keys: tuple[str, str]
    masters: list[Any]
    groups: list[dict[Any, Any]]
    state: dict[Any, Any]

    @property
    def wrapper(self) -> dict[Any, Any]:
        return section(self.file.root, self.keys[0])

    @property
    def is_elastic(self) -> bool:
        """Whether it has the state alone, and not the groups' settings."""
        return isinstance(self.wrapper[self.keys[1]], list)

    @property
    def steps(self) -> list[float]:
        """Of each flat, and of each group that counts its own."""
        holders = [*(self.state.get(at, {}) for at in range(len(self.masters))), *self.groups]
        return [number(one.get("step")) or 0 for one in holders]


def share_in(file: RankFile, keys: tuple[str, str], masters: Any) -> Share:
    wrapper = section(file.root, keys[0])
    match wrapper.get(keys[1]):
        case {"param_groups": list(groups), "state": dict(state)}:
            pass
        case list(states):
            steps = (
                {"step": wrapper["base_optimizer_state_step"]}
                if "base_optimizer_state_step" in wrapper
                else {}
            )
            groups, state = [{**steps, "params": [at]} for at in range(len(states))], dict(enumerate(states))
        case _:
            raise file.foreign()
    lists = [group.get("params") if isinstance(group, dict) else None for group in groups]
    if not all(isinstance(one, list) for one in (masters, *lists)):
        raise file.foreign()
    ids = [one for listed in lists for one in listed or ()]
    if ids != list(range(len(masters))) or not all(isinstance(one, dict) for one in state.values()):
        raise file.foreign()
    return Share(file, keys, masters, groups, state)


def zero_share(file: RankFile, is_stage_3: bool) -> Share:
    masters_key, optimizer_key = _STAGE_3_KEYS if is_stage_3 else _STAGE_2_KEYS
    return share_in(file, (WRAPPER, optimizer_key), section(file.root, WRAPPER).get(masters_key))


def shape_of(saved: Any) -> Shape:
    """From a pickled torch.Size."""
    lengths = saved.args[0] if type(saved) is Record and saved.args else saved
    if not isinstance(lengths, tuple | list) or not is_shape(lengths):
        raise ValueError(tr("it gives a parameter an impossible shape"))
    return tuple(lengths)


def flats_of(listed: Any, first: Share, ranks: int, is_stage_3: bool) -> list[Flat]:
    """`listed` is the file's `param_shapes`."""
    shapes = [{name: shape_of(shape) for name, shape in group.items()} for group in listed]
    names = [name for group in shapes for name in group]
    if len(set(names)) < len(names) or not all(type(name) is str for name in names):
        raise ValueError(tr("it does not give each parameter a name of its own"))
    if is_stage_3:
        return [SplitEach(group, ranks) for group in shapes]
    gaps = first.wrapper.get("param_alignment_paddings") or [()] * len(shapes)
    if len(gaps) != len(shapes) or any(
        len(group) not in (0, len(own)) or any(type(gap) is not int or gap < 0 for gap in group)
        for group, own in zip(gaps, shapes, strict=True)
    ):
        raise from_another_save(first)
    return [SplitAsOne(group, ranks, between) for group, between in zip(shapes, gaps, strict=True)]


def require_one_save(shares: Sequence[Share], flats: Sequence[Flat]) -> None:
    """Pieces that do not belong together would be joined into weights that never existed."""

    def outline(share: Share) -> object:
        keys = {at: set(state) for at, state in share.state.items()}
        return (
            [group["params"] for group in share.groups],
            keys,
            share.wrapper.get("param_alignment_paddings"),
        )

    first = shares[0]
    for share in shares:
        counts = share.wrapper.get("partition_count")
        if any(count != len(shares) for count in (counts if isinstance(counts, list) else [counts])):
            raise from_another_save(share)
        if len(share.masters) != len(flats) or outline(share) != outline(first):
            raise from_another_save(share)
        for step, first_step in zip(share.steps, first.steps, strict=True):
            if repr(step) != repr(first_step):
                raise at_another_step(share.file, step, first.file, first_step)
    for at, flat in enumerate(flats):
        if (rank := flat.misfit([share.masters[at] for share in shares])) is not None:
            raise from_another_save(shares[rank])


def from_another_save(share: Share) -> Damaged:
    return Damaged(
        tr(
            "{file} does not fit the other files: it is from another save, or of another number of ranks.",
            file=share.file.path.name,
        )
    )


def at_another_step(file: RankFile, step: Any, first: RankFile, first_step: Any) -> Damaged:
    def spelled(value: Any) -> str:
        return f"{number(value) or 0:.15g}"

    return Damaged(
        tr(
            "The ranks are from different saves: {file} is at step {step}, and {first} at step {first_step}.",
            file=file.path.name,
            step=spelled(step),
            first=first.path.name,
            first_step=spelled(first_step),
        )
    )
