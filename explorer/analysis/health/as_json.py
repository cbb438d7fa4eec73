"""The result of a check as plain data: what `explorer.check` returns."""

from typing import Any

from explorer.analysis.health.check import Health
from explorer.core.remedies import as_typed


def health_as_json(health: Health) -> dict[str, Any]:
    return {
        "healthy": not health.errors,
        "summary": health.headline,
        "resume": {**health.resume._asdict(), "summary": health.resume.in_words} if health.resume else None,
        "findings": [
            {**finding._asdict(), "fix": as_typed(finding.fix.command) if finding.fix else None}
            for finding in health.findings
        ],
        "unread": [one.as_document() for one in health.unread],
    }
