"""Opens the adapters that the options name, and settles the strength and the scale of each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from explorer.convert.lora.merge import require_mergeable
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.paths import Location, as_location
from explorer.core.remedies import Remedy
from explorer.formats.opening import open_checkpoint
from explorer.output.options import ExportOptions
from explorer.storage.locations import has_file, is_folder
from explorer.training.adapters.adapter import Adapter
from explorer.training.adapters.discovery import ADAPTER_FILES, adapter_in
from explorer.training.adapters.keys import PEFT_STEM
from explorer.training.run.settings import ADAPTER_CONFIG

# The value of `lora_alpha` that gives each layer its rank.
_RANK = "rank"


class GivenAdapter(NamedTuple):
    adapter: Adapter
    strength: float
    # It holds nothing open, and its tensors can still be read.
    checkpoint: Checkpoint

    @property
    def folder(self) -> Location | None:
        """The one that peft saved it in, with its config and perhaps a tokenizer."""
        path = self.checkpoint.path
        return path.absolute().parent if path.name.startswith(PEFT_STEM) else None


def given_adapters(options: ExportOptions) -> list[GivenAdapter]:
    given = [open_adapter(as_location(file), _number(strength or "1")) for file, strength in options.adapters]
    given = _with_parts(given, options.lora_part)
    if options.lora_alpha is None:
        for one in given:
            _require_alpha(one.adapter)
        return given
    if not any(one.adapter.lacks_alpha for one in given):
        raise Refused(
            tr(
                "{option} is for an adapter whose files hold no alpha. To scale one, give it a strength: "
                "{lora}.",
                option=Remedy("lora_alpha"),
                lora=Remedy("lora", blank="ADAPTER=K"),
            )
        )
    typed = str(options.lora_alpha)
    alpha = None if typed.strip().lower() == _RANK else _number(typed)
    return [one._replace(adapter=one.adapter.with_alpha(alpha)) for one in given]


def _number(typed: str) -> float:
    if not math.isfinite(number := text.parse_number(typed)):
        raise Refused(tr('"{typed}" is not a number. Type one like 0.1 or 3e-4.', typed=typed))
    return number


def open_adapter(path: Location, strength: float) -> GivenAdapter:
    if path.name == ADAPTER_CONFIG:
        path = path.absolute().parent
    if is_folder(path):
        # The rest of a Trainer's folder need not be sound.
        path = next(filter(has_file, (path / name for name in ADAPTER_FILES)), path)
    checkpoint = open_checkpoint(path)
    try:
        adapter = adapter_in(checkpoint)
    finally:
        for file in checkpoint.files:
            file.release()
    if adapter is None:
        raise Refused(tr("{name} is not an adapter that peft, diffusers or kohya saved.", name=path.name))
    require_mergeable(adapter)
    return GivenAdapter(adapter, strength, checkpoint)


def _with_parts(given: list[GivenAdapter], parts: Sequence[str]) -> list[GivenAdapter]:
    """An adapter of peft's is for one model, and has no parts to choose from."""
    known = [part for one in given for part in one.adapter.components if part]
    if unknown := [part for part in parts if part not in known]:
        raise Refused(tr("No adapter has a part called {names}.", names=text.listed(unknown)))
    chosen = [one._replace(adapter=one.adapter.only("", *parts)) if parts else one for one in given]
    if emptied := [one.adapter.name for one in chosen if not one.adapter.parts]:
        raise Refused(tr("{adapter} has nothing for {parts}.", adapter=emptied[0], parts=text.listed(parts)))
    return chosen


def _require_alpha(adapter: Adapter) -> None:
    if not adapter.lacks_alpha:
        return
    if adapter.style == "peft":
        question = tr(
            "No file holds the alpha of {adapter}, which sets its scale. peft keeps it in {config}, beside "
            "a file named {file}.",
            adapter=adapter.name,
            file=ADAPTER_FILES[0],
            config=ADAPTER_CONFIG,
        )
    else:
        question = tr(
            "No file holds the alpha of {adapter}, which sets its scale. diffusers would take the rank, "
            "which is right unless it was trained with another.",
            adapter=adapter.name,
        )
    answers = [Remedy("lora_alpha", _RANK), Remedy("lora_alpha", blank="ALPHA")]
    raise ChoiceNeeded(question, "lora_alpha", answers)
