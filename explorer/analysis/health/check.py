"""Runs every check, on every file that belongs to a checkpoint."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from explorer.analysis.health import completeness, mixed_saves, optimizer_fit, portability
from explorer.analysis.health.damage import as_unread, damaged_records, damaged_side_data
from explorer.analysis.health.findings import GO_BACK, LEVELS, Finding
from explorer.analysis.health.resuming import Resumability, resumability
from explorer.analysis.health.values import OnStatistics, bad_values
from explorer.core.account import Unread, named_under
from explorer.core.checkpoint import Checkpoint, stored_bytes
from explorer.core.errors import CheckpointError, SourceChanged, Unreadable
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.tree import join
from explorer.formats.failures import Unsupported
from explorer.formats.opening import open_checkpoint
from explorer.formats.zip.archive import summing
from explorer.storage.locations import is_file, is_folder
from explorer.training.files.companions import companions
from explorer.training.files.companions import with_companions as joined_with_companions
from explorer.training.files.unread import beyond_the_tree

# A file that stands for its folder.
_INDEX = r"latest|CKPT\.yaml|model_index.*\.json|.*\.index\..*json|.*\.(metadata|distcp)"
# The checks that read no tensor. Within a level, their findings keep this order.
_INDEX_CHECKS = (
    completeness.missing_values,
    mixed_saves.ranks_that_disagree,
    mixed_saves.mixed_saves,
    optimizer_fit.bad_optimizers,
    portability.pickled_code,
    portability.wrapped_keys,
    portability.device_tags,
    portability.wasted_storage,
    completeness.missing_resume_files,
)


@dataclass
class Health:
    # Errors first.
    findings: list[Finding] = field(default_factory=list)
    # What the findings do not cover.
    unread: list[Unread] = field(default_factory=list)
    resume: Resumability | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]

    @property
    def headline(self) -> str:
        if self.errors:
            return tr_count("{count:,} error.", "{count:,} errors.", len(self.errors))
        if self.unread:
            return tr("Nothing wrong in what was read, but not all could be.")
        return tr("No errors.")


def check(
    checkpoint: Checkpoint,
    progress: Progress,
    on_statistics: OnStatistics | None = None,
    with_companions: bool = True,
) -> Health:
    """`on_statistics` hears those of the checkpoint's own tensors, which are computed on the way."""
    try:
        checkpoint = checkpoint.with_ranks_compared()
    except Unreadable as error:
        if not _shows_damage(error):
            raise
        return _not_put_together(error)
    health = Health(_findings(checkpoint, progress, on_statistics))
    _check_beside_tree(health, "", checkpoint, progress)
    health.unread += beyond_the_tree(checkpoint)
    if with_companions:
        found = companions(checkpoint)
        for companion in found.opened:
            _check_other_file(health, companion.name, companion, progress)
        health.unread += found.unread
    health.findings += (
        Finding("error", one.name, one.reason, GO_BACK) for one in health.unread if one.needed
    )
    health.findings.sort(key=lambda finding: LEVELS.index(finding.level))
    whole = checkpoint if checkpoint.folder or not with_companions else joined_with_companions(checkpoint)
    health.resume = resumability(whole, health.errors, health.unread)
    return health


def unopened(path: Location, error: Unreadable) -> Health | None:
    """For a checkpoint's folder that cannot be put together. None if `error` does not show that."""
    from explorer.formats.folders.folder_layouts import is_one_checkpoint

    folder = path.absolute().parent if re.fullmatch(_INDEX, path.name) and is_file(path) else path
    if not _shows_damage(error) or not (is_folder(folder) and is_one_checkpoint(folder)):
        return None
    return _not_put_together(error)


def _not_put_together(error: Unreadable) -> Health:
    rest = Unread(tr("the rest of the folder"), tr("It cannot be put together."))
    return Health([Finding("error", "", str(error), GO_BACK)], [rest], Resumability("no", str(error)))


def _shows_damage(error: Unreadable) -> bool:
    """A lost connection or a lack of permission says nothing of the checkpoint."""
    if type(error) is Unreadable:
        return isinstance(error.__context__, FileNotFoundError | ValueError | CheckpointError | None)
    return not isinstance(error, SourceChanged | Unsupported)


def _findings(
    checkpoint: Checkpoint, progress: Progress, on_statistics: OnStatistics | None
) -> list[Finding]:
    nbytes = stored_bytes([tensor for _, tensor in checkpoint.tensors])
    # One pass serves values and checksums alike, unless a record is damaged.
    in_values = None
    progress.begin(nbytes)
    with summing(), suppress(Unreadable):
        in_values = list(bad_values(checkpoint, set(), progress, on_statistics))
    progress.begin(nbytes)
    damaged = damaged_records(checkpoint, progress)
    if in_values is None or damaged:
        progress.begin(nbytes)
        in_values = list(
            bad_values(checkpoint, {finding.path for finding in damaged}, progress, on_statistics)
        )
    if any(finding.level == "error" and finding.fix is GO_BACK for finding in in_values):
        # To reset or leave out a moment is no use while the weights are bad too.
        in_values = [one._replace(fix=GO_BACK) if one.level == "error" else one for one in in_values]
    in_index = [finding for index_check in _INDEX_CHECKS for finding in index_check(checkpoint)]
    return [*damaged, *in_values, *in_index]


def _check_other_file(health: Health, name: str, checkpoint: Checkpoint, progress: Progress) -> None:
    checkpoint = checkpoint.with_ranks_compared()
    for finding in _findings(checkpoint, progress, None):
        if finding.level != "note":
            # Its own fix would be applied to the wrong file.
            health.findings.append(finding._replace(path=join(name, finding.path).rstrip("/"), fix=GO_BACK))
    _check_beside_tree(health, name, checkpoint, progress)


def _check_beside_tree(health: Health, name: str, checkpoint: Checkpoint, progress: Progress) -> None:
    """`name` is empty for the checkpoint that was asked about."""
    unread = list(filter(None, map(damaged_side_data, (*checkpoint.side_data, *checkpoint.duplicates))))
    for one in checkpoint.unread:
        progress.check()
        unread += _check_unread(health, one, progress)
    health.unread += named_under(name, unread)


def _check_unread(health: Health, unread: Unread, progress: Progress) -> Iterator[Unread]:
    """Another file of the folder is checked as a checkpoint of its own. Yields what stays unread."""
    try:
        if unread.needed or unread.content is None:
            yield unread
        elif isinstance(unread.content, Location):
            with open_checkpoint(unread.content) as other:
                _check_other_file(health, unread.name.rstrip("/"), other, progress)
        else:
            unread.content.verify()
            yield unread
    except SourceChanged:
        raise
    except Unreadable as error:
        yield as_unread(unread, error)
