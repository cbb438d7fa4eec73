"""Names the outputs when one set of choices is applied to many files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.paths import Location, stem_of
from explorer.output.planning.inputs import FileSet, files_of
from explorer.output.targets import target_for

STEM = "{stem}"


def output_names(
    sources: Sequence[Location], out: Path, to: str | None, as_folders: bool = False
) -> list[Path]:
    if STEM in str(out):
        names = [Path(str(out).replace(STEM, stem_of(source))) for source in sources]
    elif out.is_dir() and as_folders:
        names = [out / stem_of(source) for source in sources]
    elif out.is_dir() and to:
        suffix = target_for(out, to).suffixes[0]
        names = [out / (stem_of(source) + suffix) for source in sources]
    elif out.is_dir():
        names = [out / source.name for source in sources]
    else:
        raise Refused(
            tr(
                "For several files, the output must be an existing folder or a name with {stem} in it; "
                "{out} is neither.",
                stem=STEM,
                out=out,
            )
        )
    _require_distinct(sources, names)
    return names


def _require_distinct(sources: Sequence[Location], names: list[Path]) -> None:
    if repeated := [str(name) for name, count in Counter(names).items() if count > 1]:
        raise Refused(
            tr(
                "Several sources would be written to {names}. Export them to separate folders.",
                names=text.some(repeated),
            )
        )
    inputs = FileSet(sources)
    taken = [
        str(name)
        for source, name in zip(sources, names, strict=True)
        if inputs.find(name) not in (None, source)
    ]
    if taken:
        raise Refused(
            tr("{names} is a source too, and would be replaced by another's output.", names=text.some(taken))
        )


def others_of_each(sources: Sequence[Location], names: Sequence[Path]) -> Iterator[FileSet]:
    """For each export in turn, the sources and outputs of all the others, which it must leave alone."""
    each = [files_of([source]).union(FileSet([name])) for source, name in zip(sources, names, strict=True)]
    for own in range(len(each)):
        yield FileSet().union(*each[:own], *each[own + 1 :])
