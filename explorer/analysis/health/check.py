"""Runs every check."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from explorer.analysis.health import structure, values
from explorer.analysis.health.findings import LEVELS, Finding
from explorer.analysis.statistics import Statistics
from explorer.core.checkpoint import Checkpoint, stored_bytes
from explorer.core.errors import Unreadable
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.formats.archive import summing

_FROM_THE_INDEX = (
    structure.missing_values,
    structure.optimizer_fit,
    structure.pickled_code,
    structure.wrappers_and_devices,
    structure.wasted_storage,
)


def check(
    checkpoint: Checkpoint,
    progress: Progress,
    measured: Callable[[str, Tensor, Statistics], None] = lambda *_: None,
) -> list[Finding]:
    """Errors first. `measured` hears the statistics that are computed on the way."""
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
    findings += bad
    findings += (finding for rule in _FROM_THE_INDEX for finding in rule(checkpoint))
    return sorted(findings, key=lambda finding: LEVELS.index(finding.level))


def as_document(findings: list[Finding]) -> dict[str, Any]:
    listed = [
        {**finding._asdict(), "fix": f"ckpt {finding.fix.command}" if finding.fix else None}
        for finding in findings
    ]
    return {"healthy": all(finding.level != "error" for finding in findings), "findings": listed}
