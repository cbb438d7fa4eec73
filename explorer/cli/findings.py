"""`ckpt diff`, `ckpt check` and `ckpt history` as text."""

from typing import Any

from explorer.cli.terminal import figure, say, table
from explorer.core import text

_MAX_ROWS = 200


def _limited(header: tuple[str, ...], rows: list[list[str]], total: int, right: tuple[int, ...] = ()) -> None:
    if rows:
        say()
        table(header, rows, right)
    if total > len(rows):
        say(f"  and {total - len(rows):,} more; --json lists them all")


def print_unread(found: dict[str, Any], title: str) -> None:
    if unread := found["unread"]:
        say(f"\n{title}:")
        for one in unread[:_MAX_ROWS]:
            say(text.printable(f"  {one['path']}: {one['reason']}"))
        if len(unread) > _MAX_ROWS:
            say(f"  and {len(unread) - _MAX_ROWS:,} more; --json lists them all")


def print_diff(found: dict[str, Any]) -> None:
    from explorer.analysis.diff.words import FIGURES

    say(found["summary"])
    for line in [*found["aligned"], *found["warnings"]]:
        say(text.printable(line))
    differing = [entry for entry in found["tensors"] if entry["status"] != "same"]
    rows = [
        [
            entry["a"] or entry["b"] or "(root)",
            entry["status"],
            *(figure(entry[key]) for key in ("rel_l2", "max_abs", "cosine")),
            "-" if entry["share_changed"] is None else f"{text.number(100 * entry['share_changed'], 3)}%",
            entry["note"],
        ]
        for entry in differing[:_MAX_ROWS]
    ]
    _limited(("Tensor", "Status", *FIGURES.values(), ""), rows, len(differing), (2, 3, 4, 5))
    _limited(
        ("Value", "Old -> new"),
        [[entry["a"] or entry["b"] or "(root)", entry["change"]] for entry in found["values"][:_MAX_ROWS]],
        len(found["values"]),
    )
    if found["would_not_load"]:
        say("\nB would not load where A does:")
        for line in found["would_not_load"]:
            say(f"  {text.printable(line)}")
    print_unread(found, "Not compared")


def print_check(found: dict[str, Any]) -> None:
    findings = found["findings"]
    for finding in findings[:_MAX_ROWS]:
        say(text.printable(f"{finding['level']}: {finding['path'] or '(file)'}: {finding['message']}"))
        if finding["fix"]:
            say(text.printable(f"  fix: {finding['fix']}"))
    if len(findings) > _MAX_ROWS:
        say(f"and {len(findings) - _MAX_ROWS:,} more; --json lists them all")
    say(found["summary"])
    print_unread(found, "Not checked")


def print_history(found: dict[str, Any]) -> None:
    entries = found["checkpoints"]
    metrics = list({name: None for entry in entries for name in entry["metrics"]})[:5]

    def remark(entry: dict[str, Any]) -> str:
        resumed = entry["file"] == found["latest"]
        marks = [
            "auto-resume takes this" * resumed,
            "the latest that is sound" * (entry["file"] == found["latest_sound"] and not resumed),
        ]
        return "; ".join(filter(None, [*marks, entry["problem"]]))

    rows = [
        [
            "-" if entry["step"] is None else f"{entry['step']:,}",
            " + ".join(dict.fromkeys(filter(None, [entry["file"], *entry["weights"], entry["state"]]))),
            text.size(entry["size"]),
            *map(figure, (entry["lr"], *map(entry["metrics"].get, metrics))),
            remark(entry),
        ]
        for entry in entries
    ]
    table(("Step", "Files", "Size", "lr", *metrics, ""), rows, (0, *range(2, 4 + len(metrics))))
    for line in found["warnings"]:
        say(text.printable(line))
    print_unread(found, "Not covered")
    if layers := list({name: None for entry in entries for name in entry.get("drift", ())}):
        say()
        shown = entries[-8:]
        drifts = [[name, *(figure(entry["drift"].get(name)) for entry in shown)] for name in layers]
        table(("Drift since the first", *(str(entry["step"]) for entry in shown)), drifts, range(1, 9))
