"""Says which model each component of an adapter is for, such as its U-Net and its text encoder."""

from collections.abc import Mapping

from explorer.convert.lora.base import Base
from explorer.convert.lora.placing import Placed, place
from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.training.adapters.adapter import Adapter

# kohya calls every denoiser a U-Net, and ComfyUI a diffusion model.
DENOISERS = ("unet", "transformer", "diffusion_model")


def place_components(
    adapter: Adapter, strength: float, bases: Mapping[str, Base], base_name: str
) -> list[tuple[str, Placed]]:
    """Each with the path of its model. `bases` has one model, or those of a pipeline by their names."""
    found: dict[str, tuple[str, Placed]] = {}
    problems = []
    for component in adapter.components:
        try:
            found[component] = _place_one(adapter.only(component), strength, bases)
        except Refused as misfit:
            problems.append(str(misfit))
    keys = [(path, key) for path, placed in found.values() for key in set(placed.keys)]
    if len(set(keys)) < len(keys):
        problems.append(tr("Its parts {parts} would change the same weights.", parts=text.listed(found)))
    if not problems:
        return list(found.values())
    problem = sentences(
        tr("{adapter} does not fit {base}.", adapter=adapter.name, base=base_name), problems[0]
    )
    if not found:
        raise Refused(problem)
    question = tr(
        "It is for {parts}, and not all of those can be merged here.", parts=text.listed(adapter.components)
    )
    raise ChoiceNeeded(
        sentences(problem, question), "lora_part", [Remedy("lora_part", (one,)) for one in found]
    )


def _place_one(adapter: Adapter, strength: float, bases: Mapping[str, Base]) -> tuple[str, Placed]:
    (component,) = adapter.components
    if len(bases) == 1 or not component:
        paths = list(bases)
    elif component in bases:
        paths = [component]
    else:
        paths = [path for path in bases if path in DENOISERS and component in DENOISERS]
    fitting, problems = [], []
    for path in sorted(paths, key=lambda path: path not in DENOISERS):
        try:
            fitting.append((path, place(adapter, strength, bases[path])))
        except Refused as misfit:
            problems.append(str(misfit))
    if len(fitting) > 1:
        models = text.listed(path for path, _ in fitting)
        raise Refused(tr("It fits each of {models}. Merge it into that model's own folder.", models=models))
    if not fitting:
        raise Refused(problems[0] if problems else tr("The pipeline has no {model}.", model=component))
    return fitting[0]
