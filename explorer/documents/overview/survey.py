"""All that the overview can show without reading a tensor's values."""

from typing import NamedTuple

from explorer.analysis.model_map.colouring import Colouring
from explorer.core.progress import Progress
from explorer.documents.loading import CheckpointContents
from explorer.documents.overview.description import Description, describe_checkpoint, describe_part
from explorer.documents.overview.mapped import Mapped, of_paths, of_weights, weight_sets
from explorer.documents.overview.measures import SIZE, Known, Measure, measures_for
from explorer.documents.overview.part import Part


class Survey(NamedTuple):
    mapped: Mapped
    description: Description
    # The titles of the sets of weights, by their paths.
    sets: dict[str, str]
    measures: list[Measure]
    # The one that the map starts with.
    measure: Measure
    colouring: Colouring


def survey(
    contents: CheckpointContents, part: Part | None, weights: str | None, chosen: Measure | None, known: Known
) -> Survey:
    """Of a part, or else of the set of weights at this path. Without one, of the main set."""
    checkpoint = contents.checkpoint
    sets = {} if part else weight_sets(checkpoint)
    if part:
        mapped = of_paths(checkpoint, part.tensor_paths())
        description = describe_part(mapped, part.path)
    else:
        mapped = of_weights(checkpoint, weights if weights in sets else next(iter(sets), None))
        description = describe_checkpoint(contents, mapped)
    measures = measures_for(mapped)
    measure = next(
        one for one in (chosen, measures[0], SIZE) if one and one in measures and one.is_ready(mapped, known)
    )
    return Survey(mapped, description, sets, measures, measure, measure.colouring(mapped, known, Progress()))
