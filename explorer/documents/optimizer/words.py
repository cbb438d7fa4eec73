"""All that the page says in words about the groups, in one pass."""

from typing import NamedTuple

from explorer.core.progress import Progress
from explorer.documents.optimizer.choices import Choices, ready_choices
from explorer.documents.optimizer.descriptions import describe
from explorer.edits.edited import Edited
from explorer.edits.summary import summary
from explorer.training.naming.names import namings
from explorer.training.optimizers.base import Optimizer


class Words(NamedTuple):
    # By the numbers of a row's groups.
    rules: dict[tuple[int, ...], str]
    choices: Choices
    changes: list[str]


def words_for(edited: Edited, optimizer: Optimizer, rows: list[tuple[int, ...]], progress: Progress) -> Words:
    sets = ({at for number in numbers for at in optimizer.members[number]} for numbers in rows)
    rules = describe(optimizer, namings(edited.checkpoint)[optimizer], sets)
    progress.check()
    return Words(dict(zip(rows, rules, strict=True)), ready_choices(edited, optimizer), summary(edited))
