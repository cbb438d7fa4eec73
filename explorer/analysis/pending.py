"""MOVED: each of these goes to explorer.formats."""

from pathlib import Path

from explorer.formats.folders.layouts import DISTRIBUTED_INDEX, trainer_parts


def files_of_one_checkpoint(folder: Path) -> list[Path]:
    if (folder / DISTRIBUTED_INDEX).is_file():
        return [folder / DISTRIBUTED_INDEX, *sorted(folder.glob("*.distcp"))]
    return trainer_parts(folder)


def are_files_of_one(paths: list[Path]) -> bool:
    return len({path.with_suffix("") for path in paths}) == 1 and paths[0].suffix.lower().startswith(".pd")


def state_suffixes() -> dict[str, str]:
    return {".pdparams": ".pdopt"}
