"""What an overview says in words and figures: the model, its run, and what can be done with it."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from explorer.analysis.adapter_info import targets_of
from explorer.analysis.history.metrics import metric_in_words, metrics_of, scores_first
from explorer.analysis.main_settings import main_settings
from explorer.core import text
from explorer.core.messages import labelled, tr
from explorer.core.objects import Ordered
from explorer.core.tree import join, locate
from explorer.documents.loading import CheckpointContents
from explorer.documents.overview import figures
from explorer.documents.overview.figures import Figure
from explorer.documents.overview.mapped import Mapped
from explorer.formats.values import describe
from explorer.training.adapters.adapter import Adapter
from explorer.training.adapters.discovery import adapter_in
from explorer.training.run.architecture import architecture_of
from explorer.training.trained import TRAINING_LABELS, training_of

_MAX_FIGURES = 4
_MAX_DETAILS = 2000


class Detail(NamedTuple):
    name: str
    value: str
    # Where it is in the tree.
    path: str = ""


class Description(NamedTuple):
    figures: list[Figure]
    # By the title of each list. Empty lists are left out.
    details: dict[str, list[Detail]]
    is_adapter: bool = False


def describe_checkpoint(contents: CheckpointContents, mapped: Mapped) -> Description:
    adapter, metrics = adapter_in(contents.checkpoint), metrics_of(contents.checkpoint)
    scores = [Detail(name, metric_in_words(metrics[name])) for name in scores_first(metrics)]
    of_model = list(_adapter_figures(adapter)) if adapter else figures.of_model(contents, mapped)
    of_run = [Figure(score.name, score.value) for score in scores[:1]]
    details = {
        tr("Model"): _filled(
            [*_what_it_is(contents, mapped, adapter), *_how_it_was_trained(contents, mapped)]
        ),
        tr("Metrics"): scores,
        tr("Config"): list(_config(contents)),
    }
    headed = [*of_model, *of_run, *figures.of_file(contents)][:_MAX_FIGURES]
    return Description(headed, {title: own for title, own in details.items() if own}, adapter is not None)


def describe_part(mapped: Mapped, path: str) -> Description:
    """`path` is that of the branch in the tree."""
    details = {
        tr("Details"): _filled([*_what_it_holds(mapped), *_by_training(mapped)]),
        "_metadata": list(islice(_metadata(mapped, path), _MAX_DETAILS)),
    }
    return Description(figures.of_part(mapped), {title: own for title, own in details.items() if own})


def _what_it_holds(mapped: Mapped) -> Iterator[Detail]:
    tensors = mapped.tensors
    yield Detail(tr("Type"), text.listed(dict.fromkeys(tensor.dtype.name for tensor in tensors.values())))
    if size := mapped.checkpoint.size:
        yield Detail(tr("Share of the file"), f"{min(mapped.nbytes.total() / size, 1):.1%}")
    if largest := max(tensors, key=lambda name: tensors[name].numel, default=""):
        yield Detail(tr("Largest tensor"), largest, mapped.paths[largest])


def _filled(details: list[Detail]) -> list[Detail]:
    return [detail for detail in details if detail.value]


def _adapter_figures(adapter: Adapter) -> Iterator[Figure]:
    def shared(values: set[float | None]) -> str:
        # TRANSLATORS: the layers of an adapter differ in this figure.
        return tr("mixed") if len(values) > 1 else text.number(one) if (one := values.pop()) else "?"

    if adapter.layers:
        # TRANSLATORS: the method is such as LoRA.
        yield Figure(tr("{method} rank", method=adapter.method), shared({one.rank for one in adapter.layers}))
        yield Figure(tr("Alpha"), shared({one.alpha for one in adapter.layers}))
        yield Figure(tr("Layers"), f"{len(adapter.layers):,}")


def _what_it_is(contents: CheckpointContents, mapped: Mapped, adapter: Adapter | None) -> Iterator[Detail]:
    if adapter:
        yield Detail(tr("Base model"), adapter.base_model or tr("not named in the file"))
        yield Detail(tr("Target layers"), text.listed(targets_of(adapter)))
        yield Detail(tr("Saved whole"), text.some([one.name for one in adapter.saved]))
        yield from (Detail(tr("Cannot be merged"), problem) for problem in adapter.problems)
    else:
        named = architecture_of(contents.checkpoint, contents.settings)
        yield Detail(tr("Architecture"), named or _what_it_looks_like(mapped))


def _what_it_looks_like(mapped: Mapped) -> str:
    blocks = [cell for panel in mapped.map.panels for cell in panel.cells]
    if any(re.search(r"(?i)attn|attention", cell.name) for cell in blocks):
        return tr("has attention blocks")
    matrices = [mapped.tensors[cell.main[0]] for cell in mapped.map.cells if not cell.minor]
    kernels = sum(len(tensor.shape) > 2 for tensor in matrices)
    return (
        tr("looks convolutional") if kernels > 1 and 2 * kernels > len(matrices) and mapped.parameters else ""
    )


def _how_it_was_trained(contents: CheckpointContents, mapped: Mapped) -> Iterator[Detail]:
    phrases = contents.summary.phrases
    yield Detail(tr("Saved at"), phrases.progress)
    yield Detail(tr("Optimizer"), phrases.optimizers)
    yield from _by_training(mapped)
    yield Detail(tr("Format"), phrases.writer)
    yield Detail(tr("Weights"), text.listed(filter(None, [phrases.number_types, phrases.kinds_of_weights])))
    yield Detail(tr("Device"), phrases.devices)


def _by_training(mapped: Mapped) -> Iterator[Detail]:
    training = training_of(mapped.checkpoint)
    distinct = {
        tensor.identity: (training.get(mapped.paths[name]), tensor) for name, tensor in mapped.tensors.items()
    }
    counts = {
        label: sum(tensor.numel for own, tensor in distinct.values() if own == state)
        for state, label in TRAINING_LABELS.items()
        if state != "buffer"
    }
    shares = [labelled(label, text.count(count)) for label, count in counts.items() if count]
    yield from (Detail("" if at else figures.PARAMETERS, share) for at, share in enumerate(shares))


def _config(contents: CheckpointContents) -> Iterator[Detail]:
    for file in contents.settings:
        # A pipeline has a config for each of its models.
        folder = file.name.rpartition("/")[0]
        for path, value in main_settings(file.values).items():
            yield Detail(join(folder, path), describe(value, 1), join(file.name, path))


def _metadata(mapped: Mapped, path: str) -> Iterator[Detail]:
    place = locate(mapped.checkpoint.root, path)
    if place and type(place.value) is Ordered:
        for name, item in (place.value.metadata or {}).items():
            yield Detail(str(name) or tr("(model)"), describe(item))
