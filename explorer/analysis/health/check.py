"""Runs every check, on every file that belongs to a checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from explorer.analysis.health import files, structure, values
from explorer.analysis.health.findings import GO_BACK, LEVELS, Finding
from explorer.analysis.measures.statistics import Statistics
from explorer.core import text
from explorer.core.account import Unread, named_under
from explorer.core.checkpoint import Checkpoint, stored_bytes
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.formats.folders.layouts import open_checkpoint
from explorer.formats.zip.archive import summing
from explorer.training.companions import Companions, companions
from explorer.training.coverage import beyond_the_tree

Measured = Callable[[str, Tensor, Statistics], None]

_FROM_THE_INDEX = (
    structure.missing_values,
    structure.optimizer_fit,
    structure.pickled_code,
    structure.wrappers_and_devices,
    structure.wasted_storage,
    files.missing_files,
)


@dataclass
class Health:
    # Errors first.
    findings: list[Finding] = field(default_factory=list)
    # What the findings do not cover.
    unread: list[Unread] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]

    @property
    def headline(self) -> str:
        if self.errors:
            return f"{text.counted(len(self.errors), 'error')}."
        return "Nothing wrong in what was read, but not all could be." if self.unread else "No errors."


def check(
    checkpoint: Checkpoint,
    progress: Progress,
    measured: Measured = lambda *_: None,
    with_companions: bool = True,
) -> Health:
    """`measured` hears the statistics that are computed on the way."""
    health = Health()
    _check_file(health, "", checkpoint, progress, measured)
    health.unread += beyond_the_tree(checkpoint)
    others = companions(checkpoint) if with_companions else Companions([], [])
    for other in others.opened:
        _check_file(health, other.name, other, progress, lambda *_: None)
    health.unread += others.unread
    health.findings += (
        Finding("error", one.name, one.reason, GO_BACK) for one in health.unread if one.needed
    )
    health.findings.sort(key=lambda finding: LEVELS.index(finding.level))
    return health


def _check_file(
    health: Health, name: str, checkpoint: Checkpoint, progress: Progress, measured: Measured
) -> None:
    """`name` is empty for the checkpoint that was asked about."""
    for finding in _findings(checkpoint, progress, measured):
        if not name:
            health.findings.append(finding)
        elif finding.level != "note":
            # Another file's fix would be applied to the wrong one.
            health.findings.append(finding._replace(path=join(name, finding.path).rstrip("/"), fix=GO_BACK))
    unread = [one for one in map(files.damaged_side_data, checkpoint.side_data) if one]
    for one in checkpoint.unread:
        progress.check()
        unread += _check_unread(health, one, progress)
    health.unread += named_under(name, unread)


def _check_unread(health: Health, unread: Unread, progress: Progress) -> Iterator[Unread]:
    """Another file of the folder is checked as a checkpoint of its own. Yields what stays unread."""
    if unread.needed or unread.content is None:
        yield unread
        return
    try:
        if not isinstance(unread.content, Location):
            unread.content.verify()
            yield unread
            return
        with open_checkpoint(unread.content) as other:
            _check_file(health, unread.name.rstrip("/"), other, progress, lambda *_: None)
    except SourceChanged:
        raise
    except Unreadable as error:
        yield files.unreadable(unread, error)


def _findings(checkpoint: Checkpoint, progress: Progress, measured: Measured) -> list[Finding]:
    nbytes, bad = stored_bytes([tensor for _, tensor in checkpoint.tensors]), None
    progress.begin(nbytes)
    # One pass serves values and checksums alike, unless a record is damaged.
    with summing(), suppress(Unreadable):
        bad = list(values.bad_values(checkpoint, set(), progress, measured))
    progress.begin(nbytes)
    findings = list(values.damaged_records(checkpoint, progress))
    if bad is None or findings:
        progress.begin(nbytes)
        bad = list(values.bad_values(checkpoint, {finding.path for finding in findings}, progress, measured))
    return [*findings, *bad, *(finding for rule in _FROM_THE_INDEX for finding in rule(checkpoint))]


def as_document(health: Health) -> dict[str, Any]:  # MOVED: health.as_json.health_as_json
    from importlib import import_module

    return import_module("explorer.analysis.health.as_json").health_as_json(health)  # type: ignore[no-any-return]
