"""Chooses the format to write."""

from pathlib import Path

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.formats.registry import export_targets
from explorer.formats.spec import Contents, Target, Write


def _copy(contents: Contents, write: Write) -> None:
    for chunk in contents.root.chunks():
        write(chunk)


# For a file that is written as it is. Its root is a byte source.
COPY = Target(name="copy", title="copy", write=_copy, holds="other")


def target_named_by(path: Location) -> Target | None:
    suffix = path.suffix.lower()
    return next((target for target in export_targets().values() if suffix in target.suffixes), None)


def target_for(path: Path, to: str | None) -> Target:
    targets = export_targets()
    if to is None:
        if named := target_named_by(path):
            return named
        question = tr("The name {name} does not say which format to write.", name=path.name)
        answers = [Remedy("to", name) for name, target in targets.items() if target.holds != "tensor"]
        raise ChoiceNeeded(question, "to", answers)
    target = targets.get(to.strip().lower().replace("pytorch", "torch"))
    if target is None:
        raise Refused(
            tr(
                '"{typed}" is not a format that can be written. These are: {names}.',
                typed=to,
                names=text.listed(targets),
            )
        )
    if reason := target.barred_suffixes.get(path.suffix):
        raise Refused(reason)
    return target
