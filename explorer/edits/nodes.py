"""Which of a tree's nodes, or of its weights, a selector covers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.core.tree import CONTAINERS, children, is_within, join, key_text
from explorer.training.selecting.kinds import Kinds, kinds_in
from explorer.training.selecting.selectors import Chooser, MatchesNothing, name_matcher, path_matcher
from explorer.training.weights.name_table import is_name_table
from explorer.training.weights.state_dict import StateDict


class SelectedNode(NamedTuple):
    path: str
    container: Any
    key: Any


class WeightChooser(Chooser[str]):
    """Its items are paths."""

    def __init__(self, models: list[StateDict]) -> None:
        self.models = models
        self.weights = {model.path_of(key): (model, key) for model in models for key in model.entries}

    def matching(self, glob: str) -> set[str]:
        by_name, by_path = name_matcher(glob), path_matcher(glob)
        return {
            path
            for path, (_, key) in self.weights.items()
            if by_name(key) or by_path(path) or is_within(path, glob)
        }

    def everything(self) -> set[str]:
        return set(self.weights)

    def kinds(self, wanted: frozenset[str]) -> Iterator[tuple[str, str, Kinds]]:
        return (
            (model.path_of(key), key, one) for model in self.models for key, one in kinds_in(model).items()
        )

    def no_match(self, word: str) -> str:
        return tr('"{glob}" matches no weight, so there is nothing to keep.', glob=word)


class NodeChooser(WeightChooser):
    """Its items are the paths of the outermost nodes that are meant."""

    def __init__(self, root: Any, models: list[StateDict]) -> None:
        super().__init__(models)
        self._root = root
        self._weight_dicts = {id(model.holder): model for model in models}
        # By path. Two keys may be spelled alike, as 1 and "1" are.
        self._met: dict[str, dict[tuple[int, Any], SelectedNode]] = {}

    def nodes(self, path: str) -> list[SelectedNode]:
        if path in self._met:
            return list(self._met[path].values())
        model, key = self.weights[path]
        return [SelectedNode(path, model.holder, key)]

    def matching(self, glob: str) -> set[str]:
        """A glob that fits the name of a weight means weights alone, and spares the settings that it fits.

        Only a glob with a slash reaches a setting below the top level.
        """
        by_name, by_path = name_matcher(glob), path_matcher(glob)
        is_path = "/" in glob
        named = {path for path, (_, key) in self.weights.items() if by_name(key)}

        def is_meant(path: str, value: Any) -> bool:
            if not by_path(path):
                return False
            if is_path or path in self.weights or id(value) in self._weight_dicts:
                return True
            return not named and ("/" not in path or isinstance(value, Tensor))

        found: set[str] = set()
        pending, seen = [("", self._root)], set()
        while pending:
            path, container = pending.pop()
            if (model := self._weight_dicts.get(id(container))) and model.is_module:
                found.update(named.intersection(map(model.path_of, model.entries)))
            for node, child in _below(path, container):
                if node.path in named or is_meant(node.path, child):
                    found.add(self._remembered(node))
                elif type(child) in CONTAINERS and id(child) not in seen:
                    seen.add(id(child))
                    pending.append((node.path, child))
        return found

    def without(self, items: set[str], excluded: set[str]) -> set[str]:
        """A node that holds an excluded one gives way to its other children."""
        holders = {above for path in excluded for above in _ancestors(path)}
        kept, pending = set(), list(items)
        while pending:
            path = pending.pop()
            if path in excluded or not excluded.isdisjoint(_ancestors(path)):
                continue
            if path not in holders:
                kept.add(path)
                continue
            for node in self.nodes(path):
                value = dict(children(node.container))[node.key]
                pending += [self._remembered(inner) for inner, _ in _below(path, value)]
        return kept

    def no_match(self, word: str) -> str:
        return tr('"{glob}" matches no weight or path, so there is nothing to drop.', glob=word)

    def _remembered(self, node: SelectedNode) -> str:
        self._met.setdefault(node.path, {})[id(node.container), node.key] = node
        return node.path


def selected_paths(root: Any, models: list[StateDict], selector: str) -> set[str]:
    """Empty where a part of the selector finds nothing."""
    try:
        return NodeChooser(root, models).choose(selector)
    except MatchesNothing:
        return set()


def _below(path: str, container: Any) -> Iterator[tuple[SelectedNode, Any]]:
    for position, (key, child) in enumerate(children(container)):
        if not is_name_table(key):
            yield SelectedNode(join(path, key_text(key, position)), container, key), child


def _ancestors(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
