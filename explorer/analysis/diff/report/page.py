"""The report's sections, with their lists and tables."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from explorer.analysis.diff.comparison import Comparison, TensorPair, ValueChange
from explorer.analysis.diff.headline.summary import headline_of
from explorer.analysis.diff.headline.weights import Weights
from explorer.analysis.diff.labels import (
    DISTANCE_COLUMNS,
    STATUS_LABELS,
    counts_of,
    distance_cells,
    old_to_new,
)
from explorer.analysis.diff.report.model_map import model_map
from explorer.analysis.diff.report.pictures import pictures_of_largest
from explorer.analysis.diff.report.template import NOTHING, Html, concatenated, fill
from explorer.core.messages import labelled, tr
from explorer.core.progress import Progress
from explorer.core.resources import resource

T = TypeVar("T")

_MAX_ROWS = 5000


def html_report(comparison: Comparison, progress: Progress) -> bytes:
    headline = headline_of(comparison, "→")
    pairs = Weights(comparison).largest_first(headline.strays)
    same = [pair for pair in pairs if pair.status == "same"]
    differing = [pair for pair in pairs if pair.status != "same"]
    sections = [
        (tr("Why B would not load where A does"), _list(comparison.obstacles)),
        (tr("Not compared"), _list(labelled(one.name, one.reason) for one in comparison.unread)),
        (tr("Relative change"), model_map(comparison)),
        (tr("How they were lined up"), _list(comparison.aligned)),
        (tr("Changed values"), _value_table(comparison.values)),
        (tr("Largest changes"), pictures_of_largest(differing, progress)),
        (tr("Tensors that differ"), _tensor_table(differing)),
        (tr("Tensors that are the same"), _folded_tensor_table(same)),
    ]
    a, b = comparison.titles
    page = fill(
        "page",
        # TRANSLATORS: the code of the language that you translate into, such as zh-Hans.
        language=tr("en"),
        title=tr("{a} and {b}", a=a, b=b),
        style=Html(resource("report.css").read_text(encoding="utf-8")),
        a=a,
        b=b,
        tone="warning" if headline.warns else "plain",
        headline=headline.title,
        largest=headline.largest,
        details=headline.details,
        counts=concatenated(fill("chip", text=one.text) for one in counts_of(comparison) if one.number),
        sections=concatenated(fill("section", title=title, body=body) for title, body in sections if body),
    )
    return f"{page}\n".encode()


def _list(lines: Iterable[str]) -> Html:
    items = concatenated(fill("item", text=line) for line in lines)
    return fill("list", items=items) if items else NOTHING


def _table(header: Html, entries: list[T], row: Callable[[T], Html]) -> Html:
    if not entries:
        return NOTHING
    footnote = NOTHING
    if len(entries) > _MAX_ROWS:
        more = tr("and {count:,} more, which the JSON lists.", count=len(entries) - _MAX_ROWS)
        footnote = fill("paragraph", text=more)
    return fill("table", rows=concatenated([header, *map(row, entries[:_MAX_ROWS])]), footnote=footnote)


def _value_table(changes: list[ValueChange]) -> Html:
    return _table(fill("value_header", value=tr("Value"), change=tr("Change")), changes, _value_row)


def _value_row(change: ValueChange) -> Html:
    return fill("value_row", value=change.a or change.b or "", change=old_to_new(change.old, change.new, "→"))


def _tensor_table(pairs: list[TensorPair]) -> Html:
    numbers = concatenated(fill("number_header", text=column.title) for column in DISTANCE_COLUMNS)
    header = fill("tensor_header", tensor=tr("Tensor"), status=tr("Status"), numbers=numbers, note=tr("Note"))
    return _table(header, pairs, _tensor_row)


def _tensor_row(pair: TensorPair) -> Html:
    return fill(
        "tensor_row",
        tensor=pair.shown_path,
        status=STATUS_LABELS[pair.status],
        numbers=concatenated(fill("number_cell", text=cell) for cell in distance_cells(pair.distance)),
        note=pair.remark,
    )


def _folded_tensor_table(pairs: list[TensorPair]) -> Html:
    return fill("folded", summary=f"{len(pairs):,}", body=_tensor_table(pairs)) if pairs else NOTHING
