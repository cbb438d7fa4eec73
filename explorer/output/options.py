"""The choices of an export. The command line, the API, the dialog and recipes all use these words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from explorer.core.urls import Url, is_url

FRAMEWORKS = ("torch", "paddle")


@dataclass(frozen=True)
class ExportOptions:
    to: str | None = None
    weights_only: bool = False
    pick: str | None = None
    # None strips wrappers for clean weights and conversions, and keeps them otherwise.
    strip_prefix: bool | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    dtype: str | None = None
    max_shard_size: int | str | None = None
    layout: str | None = None
    from_layout: str | None = None
    like: str | None = None
    layer: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, Any] = field(default_factory=dict)
    salvage: bool = False

    def changed(self) -> dict[str, Any]:
        """The choices that differ from their defaults, to show or to store: a URL has no credentials."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        if self.like and is_url(self.like):
            values["like"] = str(Url.parse(self.like))
        return {name: value for name, value in values.items() if value != getattr(DEFAULTS, name)}

    def arguments(self) -> list[str]:
        words = []
        for name, value in self.changed().items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, bool):
                words.append(flag if value else "--keep-prefix")
            elif isinstance(value, Mapping):
                words += [word for key, item in value.items() for word in (flag, f"{key}={item}")]
            else:
                words += [
                    word
                    for item in (value if isinstance(value, tuple) else [value])
                    for word in (flag, str(item))
                ]
        return words


DEFAULTS = ExportOptions()
