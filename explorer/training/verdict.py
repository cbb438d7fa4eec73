"""Whether resumed training will obey an edit. One that it would ignore is refused instead."""

from typing import Literal, NamedTuple

Holds = Literal["yes", "approximately", "depends"]


class Verdict(NamedTuple):
    holds: Holds
    reason: str

    @property
    def in_words(self) -> str:
        return f"Will it hold? {self.holds.capitalize()}. {self.reason}"
