"""Saves a comparison as an HTML report or as JSON."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from explorer.analysis.diff.as_json import comparison_as_json
from explorer.analysis.diff.comparison import Comparison
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.strict_json import strict_json
from explorer.gui.saving.names import beside
from explorer.gui.saving.small_files import save_now
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import file_dialogs
from explorer.output.planning.plan import plan_bytes


def save_report(parent: QWidget, comparison: Comparison, work: Latest) -> None:
    """Asks for a name, whose suffix picks the kind. `work` makes the report."""

    def save(path: Path) -> None:
        work.start(
            lambda progress: _content(comparison, path, progress),
            lambda content: save_now(parent, plan_bytes(content, path)),
        )

    suggested = beside(comparison.b.path, "_diff", ".html")
    kinds = file_dialogs.file_kind(tr("HTML report or JSON"), ".html", ".json")
    file_dialogs.choose_output(parent, tr("Save report"), suggested, save, kinds)


def _content(comparison: Comparison, path: Path, progress: Progress) -> bytes:
    from explorer.analysis.diff.report.page import html_report

    if path.suffix.lower() == ".json":
        return "".join(strict_json(comparison_as_json(comparison))).encode()
    return html_report(comparison, progress)
