"""Plans and reports of `ckpt edit`, `ckpt export` and `ckpt average`, as text or JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from explorer.cli import terminal
from explorer.cli.terminal import say, table
from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr, tr_count
from explorer.core.paths import Location
from explorer.output.planning.plan import LOST_NAMED, Plan
from explorer.output.write.engine import Report
from explorer.training.values.plain import as_data, describe_plain

if TYPE_CHECKING:
    from explorer.output.planning.fit import Fit

_MAX_CHANGES = 40


class Printer:
    def __init__(self, as_json: bool, dry_run: bool, many: bool = False) -> None:
        self._as_json, self._dry_run, self.many = as_json, dry_run, many
        self._documents: list[dict[str, Any]] = []
        self._warned = 0
        self.failed = False

    def plan(self, plan: Plan) -> None:
        """Called before anything is written."""
        if self._as_json:
            return
        self._warned = len(plan.warnings)
        if plan.averaged:
            shares = [(str(path), text.number(share, 4)) for path, share in plan.averaged]
            table((tr("Checkpoint"), tr("Share")), shares)
        if plan.edited:
            self._print_edits(plan)
        elif self._dry_run and plan.fit and (plan.fit.questions or not plan.fit.is_by_name):
            _print_fit(plan.fit)
        elif self._dry_run:
            rows = [
                (row.source, row.target, text.shape(row.shape), row.action_label, row.reason)
                for row in plan.rows
            ]
            table((tr("Source"), tr("Target"), tr("Shape"), tr("Action"), tr("Reason")), rows)
        _print_warnings(plan.warnings)
        for note in plan.notes:
            say(tr("Note: {note}", note=text.printable(note)))
        if len(plan.lost) > LOST_NAMED:
            table((tr("Lost"),), [(path,) for path in plan.lost])
        if plan.code:
            say(f"\n{plan.code}\n")

    def _print_edits(self, plan: Plan) -> None:
        from explorer.edits.summary import summary

        assert plan.edited is not None
        if not plan.edited.changes:
            say(tr("Nothing changes: the file has these values already."))
            return
        lines = summary(plan.edited)
        shown = lines if self._dry_run else lines[:_MAX_CHANGES]
        for line in shown:
            say(text.printable(line))
        if len(shown) < len(lines):
            say("  " + tr("and {count:,} more; --dry-run lists them all", count=len(lines) - len(shown)))
        # Once the groups have changed, a field no longer belongs to the same parameters as before.
        if self._dry_run and not plan.edited.regrouped():
            table(
                (tr("Field"), tr("Was"), tr("Becomes")),
                [
                    (one.path, describe_plain(one.old, 1), describe_plain(one.new, 1))
                    for one in plan.edited.changes
                ],
            )
        for verdict in plan.edited.verdicts:
            say(verdict.in_words)

    def report(self, report: Report) -> None:
        plan = report.plan
        names = text.some([str(plan.folder)] if plan.folder else [str(file.path) for file in plan.files])
        if self._as_json:
            self._documents.append(_document(report, self._dry_run))
        elif not plan.files:
            say(tr("No file needs to be written."))
        elif plan.fit and plan.fit.questions:
            pass  # it would write nothing, and the error below says why
        elif self._dry_run:
            say(
                tr_count(
                    "Would write {names}: {count:,} tensor, about {size}.",
                    "Would write {names}: {count:,} tensors, about {size}.",
                    plan.tensor_count,
                    names=names,
                    size=text.size(plan.size),
                )
            )
        else:
            _print_warnings(plan.warnings[self._warned :])  # those that only writing could show
            say(
                tr_count(
                    "Wrote {names}: {count:,} tensor, {size} in {seconds:.1f} s.",
                    "Wrote {names}: {count:,} tensors, {size} in {seconds:.1f} s.",
                    plan.tensor_count,
                    names=names,
                    size=text.size(report.size),
                    seconds=report.seconds,
                )
            )
            for line in report.checks:
                say(line)
        if plan.fit and not plan.is_blocked and not self._as_json:
            _print_verdict(plan.fit, self._dry_run)
        try:
            plan.require_answers()
        except CheckpointError as error:
            self.failed = True
            terminal.error(str(error))

    def failure(self, source: Location, error: CheckpointError) -> None:
        self.failed = True
        self._documents.append({"source": str(source), "error": str(error)})
        terminal.error(str(error), source)

    def finish(self) -> None:
        if self._as_json:
            terminal.print_json({"exports": self._documents} if self.many else self._documents[0])


def _print_fit(fit: "Fit") -> None:
    rows = [
        (
            " + ".join(row.sources),
            row.target,
            f"{len(row.layers):,}",
            row.action_label,
            row.certainty_label,
            row.layers[0].reason,
        )
        for row in fit.rows
    ]
    table((tr("Source"), tr("Target"), tr("Layers"), tr("Action"), tr("Certainty"), tr("Reason")), rows, [2])


def _print_verdict(fit: "Fit", dry_run: bool) -> None:
    if not fit.is_by_name and fit.comparing_code:
        say(tr("These lines run both models on one input:"))
        say(f"\n{fit.comparing_code}\n")
    rows = [] if dry_run or fit.is_by_name else fit.rows
    if inferred := sum(row.layers[0].certainty == "inferred" for row in rows):
        say(
            tr_count(
                "{count:,} pattern of layers was matched by inference; --dry-run gives the reason.",
                "{count:,} patterns of layers were matched by inference; --dry-run gives the reasons.",
                inferred,
            )
        )
    say(fit.verdict)


def _print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(tr("Warning: {warning}", warning=text.printable(warning)))


def _document(report: Report, dry_run: bool) -> dict[str, Any]:
    plan, edited = report.plan, report.plan.edited
    document: dict[str, Any] = {
        "source": str(plan.source.path) if plan.source else None,
        "files": [str(file.path) for file in plan.files],
        "written": bool(report.written),
        "removed": [str(path) for path in report.removed],
        "size": plan.size if dry_run else report.size,
        "warnings": plan.warnings,
        "notes": plan.notes,
        "unread": [one.as_document() for one in plan.source.unread] if plan.source else [],
        "code": plan.code,
        "checks": report.checks,
    }
    if plan.averaged:
        document["sources"] = [{"path": str(path), "weight": share} for path, share in plan.averaged]
    if edited is None:
        return document | {
            "plan": [row.as_document() for row in plan.rows],
            "lost": list(plan.lost),
            "fit": plan.fit.as_document() if plan.fit else None,
        }
    return document | {
        "changes": [
            {"path": one.path, "old": as_data(one.old), "new": as_data(one.new)} for one in edited.changes
        ],
        "verdicts": [verdict._asdict() for verdict in edited.verdicts],
        "scripts": {optimizer.path: edited.scripts(optimizer) for optimizer in edited.regrouped()},
    }
