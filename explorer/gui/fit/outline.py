"""A fit as the rows of a tree: one for each pattern, which opens to its blocks. It runs on a worker."""

from collections import Counter
from typing import NamedTuple

from explorer.convert.fitting.questions import Question
from explorer.core.text import number_order
from explorer.documents.rows import TreeNode
from explorer.output.planning.fit import Fit
from explorer.output.planning.fit_rows import FitLayer, FitRow

# No key holds it, so the path of one row never starts with that of another.
_END = "\0"


class FitNode(TreeNode):
    __slots__ = ("block", "question", "row")

    def __init__(self, path: str, row: FitRow, block: FitLayer | None, question: Question | None) -> None:
        super().__init__(_joined((block or row).sources), path)
        self.row = row
        # Set where the node is one of its row's several layers.
        self.block = block
        self.question = question

    @property
    def layers(self) -> tuple[FitLayer, ...]:
        return (self.block,) if self.block else self.row.layers

    @property
    def shown(self) -> FitRow | FitLayer:
        return self.block or self.row

    @property
    def searched(self) -> str:
        return " ".join([*self.shown.sources, self.shown.target])


class Outline(NamedTuple):
    fit: Fit
    roots: list[FitNode]
    # Of the layers, by what `group_of` calls them.
    counts: Counter[str]
    # Those that no row stands for.
    other_questions: list[Question]


def outline_of(fit: Fit) -> Outline:
    asked = {key: question for question in reversed(fit.questions) for key in question.targets}
    roots = [_root(row, asked) for row in fit.rows]
    counts: Counter[str] = Counter()
    for row in fit.rows:
        counts[group_of(row)] += len(row.layers)
    return Outline(fit, roots, counts, [question for question in fit.questions if not question.targets])


def group_of(row: FitRow) -> str:
    """Its status, or for a plain match its certainty."""
    return row.layers[0].certainty if row.status == "matched" else row.status


def _root(row: FitRow, asked: dict[str, Question]) -> FitNode:
    # A sorted file has block 10 before block 2.
    layers = sorted(row.layers, key=lambda layer: number_order(_path_of(layer)))
    questions = [next((asked[key] for key in one.keys if key in asked), None) for one in layers]
    # By the first layer, which a correction leaves in its place.
    root = FitNode(_path_of(layers[0]), row, None, next(filter(None, questions), None))
    if len(layers) > 1:
        root.children = [
            FitNode(root.path + _path_of(layer), row, layer, question)
            for layer, question in zip(layers, questions, strict=True)
        ]
    return root


def _path_of(layer: FitLayer) -> str:
    return _END.join([layer.target or f"={_joined(layer.sources)}", ""])


def _joined(names: tuple[str, ...]) -> str:
    """Layers of one module name it once: attn.q + k + v."""
    module = names[0][: names[0].rfind(".") + 1] if names else ""
    if all(name.startswith(module) for name in names):
        return module + " + ".join(name.removeprefix(module) for name in names)
    return " + ".join(names)
