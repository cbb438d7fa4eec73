"""The current row in full: why it is so, its question, and the other sources that would fit."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from explorer.convert.fitting.questions import Answer
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.gui.fit import columns
from explorer.gui.fit.answers import AnswerList
from explorer.gui.fit.outline import FitNode
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.tokens import WIDE
from explorer.output.options import ExportOptions
from explorer.output.planning.fit import Fit

_EXPLANATIONS = {
    "missing": tr("The source has nothing for these weights."),
    "misshapen": tr("The source has these weights in another shape, as with another number of classes."),
    "template": tr("It takes the template's values, and so starts training afresh."),
    "overlap": tr("It keeps the source's leading rows and columns. The rest are the template's."),
    "skipped": tr("The output lacks its weights, so a strict load fails."),
    "dropped": tr("The target has no place for it. To give it one, select the target's layer."),
}
_ANSWERED = ("template", "overlap", "skipped")


class MatchPage(QWidget):
    # With a tuple of remedies.
    answered = Signal(object)
    # With the names of the options whose answers are taken back.
    reopened = Signal(object)
    # With the error.
    failed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._fit: Fit | None = None
        self._node: FitNode | None = None
        self._answered_by: tuple[str, ...] = ()
        self._searching = Latest(self, self.failed.emit)
        self.title = labels.Label(bold=True, wrap=True)
        self.shapes = labels.Label(tone="muted", wrap=True)
        self.evidence = labels.Label(tone="muted", wrap=True)
        self.explanation = labels.Label(wrap=True)
        self.question = labels.Label(wrap=True)
        self._reopen = controls.button(tr("Choose again"), lambda: self.reopened.emit(self._answered_by))
        self.answers, self.candidates = AnswerList(is_question=True), AnswerList(is_question=False)
        self.only_block = QCheckBox(tr("This block only"))
        self.candidates.heading.addWidget(self.only_block)
        self._lay_out()
        self.answers.answered.connect(self.answered)
        self.candidates.answered.connect(self.answered)
        self.only_block.clicked.connect(self._look_for_candidates)
        self._draw()

    def _lay_out(self) -> None:
        lines = (self.title, self.shapes, self.evidence, self.explanation, self.question)
        words = layouts.scrolling(*lines, layouts.row(self._reopen, None))
        layouts.row((words, 6), (self.answers, 5), (self.candidates, 5), on=self, spacing=WIDE)

    @property
    def busy(self) -> bool:
        return self._searching.progress is not None

    @property
    def _asks_for_source(self) -> bool:
        """Not so for a question about several rows, which asks where one source goes."""
        node, question = self._node, self._node.question if self._node else None
        if node is None or question is None or question.kind != "pair" or node.shown.sources:
            return False
        return len(question.targets) <= sum(len(layer.keys) for layer in node.row.layers)

    def show_node(self, fit: Fit | None, node: FitNode | None, options: ExportOptions) -> None:
        if node is not self._node or fit is not self._fit:
            self._fit, self._node = fit, node
            self._answered_by = _answered_by(node, options) if node else ()
            self._draw()

    def _draw(self) -> None:
        node, question = self._node, self._node.question if self._node else None
        status = node.shown.status if node else ""
        hint = tr("Select a row to see why it is so, or to change it.") if self._fit else ""
        texts = {
            self.title: _from_to(node.name, node.shown.target) if node else "",
            self.shapes: _from_to(columns.source_shape(node), columns.target_shape(node)) if node else "",
            self.evidence: _evidence(node) if node else hint,
            self.explanation: _EXPLANATIONS.get(status, ""),
            self.question: question.text if question else "",
        }
        for label, words in texts.items():
            label.setText(labels.one_line(words))
            label.setVisible(bool(words))
        self._reopen.setVisible(bool(self._answered_by))
        title = tr("Which source goes here?") if self._asks_for_source else tr("Choose one")
        if question and question.kind == "heads":
            title = tr("How many heads does attention have?")
        target = node.row.target if node and self._asks_for_source else None
        self.answers.offer(title, question.answers if question else (), target)
        self.answers.setVisible(bool(question and question.answers))
        self.only_block.setChecked(False)
        self.only_block.setVisible(bool(node and node.block))
        self._look_for_candidates()

    def _look_for_candidates(self) -> None:
        fit, node = self._fit, self._node
        self._searching.cancel()
        self.candidates.offer("", ())
        # The answers to such a question are the candidates.
        is_asked = self._asks_for_source and not (node and node.block)
        self.candidates.setVisible(bool(node and node.shown.target) and not is_asked)
        if fit and node and not self.candidates.isHidden():
            block = node.block if self.only_block.isChecked() else None
            self._searching.start(lambda progress: fit.candidates(node.row, block), self._offer_candidates)

    def _offer_candidates(self, found: list[Answer]) -> None:
        node = self._node
        assert node is not None
        changed = node.shown if self.only_block.isChecked() else node.row
        count = len(node.row.layers) if changed is node.row else 1
        # A row that has a source is always offered to take none.
        is_alone = len(found) <= bool(node.shown.sources)
        if is_alone and node.question:
            title, found = "", []
        elif is_alone:
            title = tr("No other source fits")
        elif count == 1:
            title = tr("Or take it from")
        else:
            title = tr_count("Or take {count:,} block from", "Or take all {count:,} blocks from", count)
        self.candidates.offer(title, found, changed.target)


def _answered_by(node: FitNode, options: ExportOptions) -> tuple[str, ...]:
    """The options that hold the user's answer about this row."""
    match = node.layers[0].match
    if match is None:
        return ()
    if node.shown.status in _ANSWERED:
        return ("missing",) if match.fits else ("misshapen",)
    is_fused_attention = any(one.parts and one.parts.is_attention for one in match.weights)
    return ("qkv", "heads") if is_fused_attention and options.qkv else ()


def _from_to(source: str, target: str) -> str:
    return "  →  ".join(filter(None, (source, target)))


def _evidence(node: FitNode) -> str:
    """Nothing where the question gives the reason already."""
    layer = node.layers[0]
    if node.question and not layer.sources and layer.status == "open":
        return ""
    facts = [columns.action(node), columns.certainty(node)]
    if node.children:
        facts.insert(0, tr_count("{count:,} block", "{count:,} blocks", len(node.children)))
    # TRANSLATORS: the facts are such as "12 blocks, transpose, inferred".
    return tr("{facts}: {reason}", facts=text.listed(dict.fromkeys(filter(None, facts))), reason=layer.reason)
