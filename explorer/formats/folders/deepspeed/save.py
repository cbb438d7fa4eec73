"""Finds and opens the files of one save, and notes those that are missing or do not belong."""

import re
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.objects import section
from explorer.core.paths import Location
from explorer.formats.failures import Damaged, Unsupported, parsing
from explorer.formats.folders.deepspeed import names, unsupported
from explorer.formats.folders.deepspeed.flats import Flat
from explorer.formats.folders.deepspeed.rank_file import RankFile
from explorer.formats.folders.deepspeed.shares import (
    WRAPPER,
    Share,
    at_another_step,
    flats_of,
    require_one_save,
    zero_share,
)
from explorer.storage.local import MANY_FILES
from explorer.storage.locations import has_file, listing

T = TypeVar("T")

_MAX_RANKS = 100_000
# On a server that lists nothing, each missing file takes requests to find.
_MAX_MISSING_ASKED = 8


class Save:
    """The files of one tag. `shares` and `flats` stay empty unless every rank's share is there and fits."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._listed = {path.name for path in listing(folder) if not path.name.startswith(".")}
        unsupported.refuse_by_names(folder, self._listed)
        self.files: list[RankFile] = []
        self.broken: list[Unread] = []
        self.shares: list[Share] = []
        self.flats: list[Flat] = []
        self.ranks = 1
        self.is_stage_3 = self._has(names.model_file(0)) or any(
            re.fullmatch(names.STAGE_3_MODEL_FILE, name) for name in self._listed
        )
        self.model_files: list[RankFile] = []
        # By rank, the first model file of each content.
        self.distinct_model_files: dict[int, RankFile] = {}

    def open(self) -> None:
        self._open_first_model_file()
        if self.is_stage_3:
            self._open_other_model_files()
        if self.has_zero:
            self._open_shares()

    @property
    def saved(self) -> dict[Any, Any]:
        """What the first rank's model file holds."""
        return self.model_files[0].root

    @property
    def zero_config(self) -> dict[Any, Any]:
        return section(self.saved, "ds_config", "zero_optimization")

    @property
    def has_zero(self) -> bool:
        """Whether the optimizer is spread over ranks. Older versions did that for bfloat16 at stage 0."""
        if self.is_stage_3 or self.saved.get("param_shapes") is not None:
            return True
        return self.saved.get("optimizer") is None and any(map(self._has, names.optimizer_files(0, False)))

    @property
    def is_whole(self) -> bool:
        return len(self.model_files) == (self.ranks if self.is_stage_3 else 1)

    def _has(self, name: str) -> bool:
        return name in self._listed if self._listed else has_file(self.folder / name)

    def _open(self, name: str) -> RankFile:
        self.files.append(RankFile(self.folder / name, is_one_of_many=2 * self.ranks > MANY_FILES))
        return self.files[-1]

    def _open_first_model_file(self) -> None:
        name = names.model_file(0) if self.is_stage_3 else names.WHOLE_MODEL_FILE
        if not self._has(name):
            raise Damaged(self._lacks([name]))
        first = self._open(name)
        self.model_files.append(first)
        first.fingerprint()
        if "module" not in first.root:
            raise first.foreign()
        unsupported.refuse_by_model_file(self.folder, self.saved)
        # Published models often keep nothing but the weights in this file.
        ranks = self.saved.get("dp_world_size", 1)
        if (
            type(ranks) is not int
            or not 0 < ranks <= _MAX_RANKS
            or not isinstance(self.saved["module"], dict)
        ):
            raise first.foreign()
        self.ranks = ranks

    def _open_other_model_files(self) -> None:
        """They differ in little but their tensors' values, so only one of each content is parsed."""
        first = self.model_files[0]
        seen: set[Hashable] = set()

        def check(rank: int, file: RankFile) -> RankFile:
            if (fingerprint := file.fingerprint()) not in seen:
                if "module" not in file.root or file.root.get("dp_world_size") != self.ranks:
                    raise file.foreign()
                step, first_step = file.root.get("global_steps"), self.saved.get("global_steps")
                if step != first_step:
                    raise at_another_step(file, step, first, first_step)
                seen.add(fingerprint)
                self.distinct_model_files[rank] = file
            return file

        self.model_files += self._each_rank(
            range(1, self.ranks), lambda rank: [names.model_file(rank)], check
        )

    def _open_shares(self) -> None:
        def read(rank: int, file: RankFile) -> Share:
            file.fingerprint()
            unsupported.refuse_by_optimizer_file(self.folder, section(file.root, WRAPPER))
            return zero_share(file, self.is_stage_3)

        config = section(self.saved, "ds_config")
        is_bf16 = any(section(config, key).get("enabled") is True for key in ("bf16", "bfloat16"))
        shares = self._each_rank(range(self.ranks), lambda rank: names.optimizer_files(rank, is_bf16), read)
        if len(shares) < self.ranks:
            return
        # The first versions listed the parameters in the optimizer's files, at first not even by group.
        listed = self.saved.get("param_shapes", shares[0].file.root.get("param_shapes"))
        if not isinstance(listed, list):
            raise Unsupported(
                tr(
                    "{folder} is from a version of DeepSpeed that did not say which parameters each group "
                    "has, so its ranks cannot be put together.",
                    folder=self.folder,
                )
            )
        try:
            with parsing(self.model_files[0].file):
                flats = flats_of(listed, shares[0], self.ranks, self.is_stage_3)
                require_one_save(shares, flats)
        except Damaged as error:
            self.broken.append(Unread(tr("the ranks' shares"), str(error), needed=True))
        else:
            self.shares, self.flats = shares, flats

    def _each_rank(
        self, ranks: range, spellings: Callable[[int], list[str]], read: Callable[[int, RankFile], T]
    ) -> list[T]:
        found: list[T] = []
        missing: list[str] = []
        for rank in ranks:
            name = next(filter(self._has, spellings(rank)), None)
            if name is None:
                missing.append(spellings(rank)[0])
                if not self._listed and len(missing) == _MAX_MISSING_ASKED:
                    break
                continue
            try:
                found.append(read(rank, self._open(name)))
            except (SourceChanged, Unsupported):
                raise
            except Unreadable as error:
                self.broken.append(Unread(name, str(error), needed=True))
        if missing:
            ranks_were = tr_count(
                "It was saved by {count:,} rank.", "It was saved by {count:,} ranks.", self.ranks
            )
            self.broken.append(Unread(missing[0], self._lacks(missing, ranks_were), needed=True))
        return found

    def _lacks(self, files: list[str], more: str | None = None) -> str:
        return sentences(
            tr("{folder} lacks {files}.", folder=self.folder.name, files=text.some(files, 2)),
            more,
            tr("The save or the copy did not finish, or each node kept its own ranks' files."),
        )
