"""Finds a model's weights in its folder, where variants such as fp16 may lie beside the plain ones."""

import re
from collections.abc import Iterator

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.specs import SHARD_NAME
from explorer.formats.folders.trainer_files import WEIGHTS_FILES, WEIGHTS_NAMES
from explorer.storage.locations import has_file, listing

PLAIN = ""
# One file, an index of shards, and the index as diffusers spelled it before 0.31.
_SPELLINGS = (
    "{stem}.{variant}.{suffix}",
    "{stem}.{suffix}.index.{variant}.json",
    "{stem}.{suffix}.{variant}.index.json",
)


def _names_of(variant: str, dot: str = ".") -> Iterator[str]:
    for name in WEIGHTS_NAMES:
        stem, suffix = name.split(".")
        for spelling in _SPELLINGS:
            yield spelling.replace(".", dot).format(stem=stem, suffix=suffix, variant=variant)


def variants_among(listed: list[Location]) -> dict[str, Location]:
    """The file or the index that a loader takes for each variant. The plain weights come first."""
    by_name = {path.name: path for path in listed if not SHARD_NAME.search(path.name)}
    plain = [by_name[name] for name in WEIGHTS_FILES if name in by_name]
    found = {PLAIN: plain[0]} if plain else {}
    dotted = [name for name in by_name if name.count(".") > 1]
    for pattern in _names_of(r"([\w-]+)", r"\.") if dotted else ():
        for name in dotted:
            if match := re.fullmatch(pattern, name):
                found.setdefault(match[1], by_name[name])
    return found


def variants_in(folder: Location, wanted: str = PLAIN) -> dict[str, Location]:
    """Where a server lists nothing, it finds only the variant that is `wanted`, or else the plain one."""
    if listed := listing(folder):
        return variants_among(listed)
    asked = [(wanted, name) for name in _names_of(wanted) if wanted]
    asked += [(PLAIN, name) for name in WEIGHTS_FILES]
    return next(({variant: folder / name} for variant, name in asked if has_file(folder / name)), {})


def chosen_of(variants: dict[str, Location], wanted: str = PLAIN) -> Location | None:
    """As diffusers does, it falls back on the plain weights. None if there are several and none is those."""
    if len(variants) == 1:
        return next(iter(variants.values()))
    return variants.get(wanted) or variants.get(PLAIN)


def which_variant(folder: Location, variants: dict[str, Location]) -> str:
    return tr(
        "{folder} has no plain weights, but several variants: {variants}.",
        folder=folder,
        variants=text.listed(variants),
    )


def passed_over(variants: dict[str, Location], chosen: Location, prefix: str = "") -> list[Unread]:
    return [
        Unread(prefix + path.name, _is_another(variant), content=path)
        for variant, path in variants.items()
        # The shards of an index are named one by one.
        if path != chosen and path.suffix != ".json"
    ]


def _is_another(variant: str) -> str:
    if variant == PLAIN:
        return tr("It holds the plain weights, and a variant was opened. Open it on its own.")
    return tr("It holds the {variant} variant of the weights. Open it on its own.", variant=variant)
