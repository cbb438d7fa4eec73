"""Whether resumed training will obey an edit. One that it would ignore is refused instead."""

from typing import Literal, NamedTuple

from explorer.core.messages import sentences, tr

Holds = Literal["yes", "approximately", "depends"]

_HEADLINES: dict[Holds, str] = {
    "yes": tr("Will it hold? Yes."),
    "approximately": tr("Will it hold? Approximately."),
    "depends": tr("Will it hold? Depends."),
}


class Verdict(NamedTuple):
    holds: Holds
    reason: str

    @property
    def in_words(self) -> str:
        return sentences(_HEADLINES[self.holds], self.reason)
