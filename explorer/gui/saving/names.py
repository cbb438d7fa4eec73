"""The names that are suggested for outputs."""

from pathlib import Path

from explorer.core.paths import Location, stem_of
from explorer.core.resources import resource


def output_folder(source: Location) -> Path:
    """The source's own folder, unless the source is remote or a bundled sample."""
    if isinstance(source, Path) and not source.is_relative_to(resource("")):
        return source.parent
    return Path.home()


def beside(source: Location, tag: str, suffix: str) -> Path:
    """A free name next to `source`: a_cpu.pth, or else a_cpu_copy.pth, a_cpu_copy2.pth and so on."""
    folder = output_folder(source)
    stem = stem_of(source) + tag
    path = folder / f"{stem}{suffix}"
    copies = 0
    while path.exists():
        copies += 1
        number = str(copies) if copies > 1 else ""
        path = folder / f"{stem}_copy{number}{suffix}"
    return path
