"""Names the outputs when one set of choices is applied to many files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.paths import Location, stem_of
from explorer.output.inputs import FileSet, files_of
from explorer.output.targets import target_for, target_named_by

STEM = "{stem}"


def output_names(sources: Sequence[Location], out: Path, to: str | None) -> list[Path]:
    if STEM in str(out):
        names = [Path(str(out).replace(STEM, stem_of(source))) for source in sources]
    elif out.is_dir():
        targets = [target_for(out, to) if to else target_named_by(source) for source in sources]
        names = [
            out / (stem_of(source) + target.suffixes[0] if to and target else source.name)
            for source, target in zip(sources, targets, strict=True)
        ]
    else:
        raise Refused(
            f"For several files, the output must be an existing folder or a name with {STEM} in it; {out} "
            "is neither."
        )
    if repeated := [str(name) for name, count in Counter(names).items() if count > 1]:
        raise Refused(
            f"Several sources would be written to {text.some(repeated)}. Export them to separate folders."
        )
    inputs = FileSet(sources)
    if taken := [
        str(name)
        for source, name in zip(sources, names, strict=True)
        if inputs.find(name) not in (None, source)
    ]:
        raise Refused(f"{text.some(taken)} is a source too, and would be replaced by another's output.")
    return names


def others_of_each(sources: Sequence[Location], names: Sequence[Path]) -> Iterator[FileSet]:
    """For each export in turn, the sources and outputs of all the others, which it must leave alone."""
    each = [files_of([source]) for source in sources]
    for files, name in zip(each, names, strict=True):
        files.update(FileSet([name]))
    for own in each:
        others = FileSet()
        for files in each:
            if files is not own:
                others.update(files)
        yield others
