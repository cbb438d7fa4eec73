"""Finds the files that describe a source's model: its config, and those of its tokenizer and processor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location, inside
from explorer.core.tree import is_within
from explorer.core.urls import Url
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.folders.paddle import nlp_files
from explorer.formats.json_files import open_json
from explorer.storage.locations import has_file, is_file, is_folder, is_unlisted, listing
from explorer.training.run.settings import ADAPTER_CONFIG, CONFIG

CONFIGS = (CONFIG, ADAPTER_CONFIG, *nlp_files.ADAPTERS.values())

# What a loader reads besides the configs. Not translated: the names of files.
LOADED_FILE = (
    r"(generation_config|\w*processor_config|tokenizer\w*|special_tokens_map|added_tokens|chat_template"
    r"|normalizer|tekken|modules|sentence_\w+_config|config_sentence_transformers|scheduler_config"
    r"|model_index|quanti[sz]e_config|hf_quant_config|spk_map|emoji)\.json"
    r"|[\w-]*vocab[\w.-]*\.(json|txt|bpe)|(merges|dict|tokenizer)\.txt|bpe\.codes|chat_template\.jinja"
    r"|[\w.-]*(tokenizer|piece|spm|bpe)[\w.-]*\.model(\.v\w+)?|.+\.(tiktoken|spm)"
    r"|(modeling|configuration|tokenization|(image_|video_)?processing|feature_extraction)_\w+\.py"
)
_ABOUT_THE_MODEL = r"README\.md|(LICEN[CS]E|NOTICE|USE_POLICY)[\w.-]*"
# Those with numbers are the modules of sentence-transformers.
_LOADED_FOLDER = r"additional_chat_templates|\w+_(tokenizer|processor)|\d_[A-Z][A-Za-z]+"
_TRAINER_SCRIPT = "zero_to_fp32.py"
# A web server lists nothing, so there these are asked for by name.
_USUAL = (
    "generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json "
    "tokenizer.model spiece.model sentencepiece.bpe.model vocab.json vocab.txt merges.txt "
    "chat_template.jinja "
    "chat_template.json preprocessor_config.json processor_config.json scheduler_config.json"
)
# The names that libraries give to weights. Any other file may lie beside a config by chance.
_LIBRARY_NAME = (
    r"(model|model_state|(diffusion_)?pytorch_model|(adapter|peft)_model|[a-z]+_model_state)[.-].*"
)
_MARKS_OF_A_CONFIG = ("model_type", "architectures", "_class_name", "peft_type")
# DeepSpeed and FSDP save into such a folder, inside the one that has the config.
_INNER_FOLDER = r"global_step\d+|pytorch_model(_fsdp)?(_\d+)?"
# Where verl keeps the config.
_CONFIG_FOLDER = "huggingface"


@dataclass(frozen=True)
class ModelFiles:
    # The file, index or folder that the weights were read from.
    weights: Location
    # Where the config was found, or else the first place that was searched.
    folder: Location
    # The values of each of CONFIGS that is there.
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    # By their names within the folder.
    others: dict[str, Location] = field(default_factory=dict)
    # Whether they describe the model that the weights were fitted to, and were saved with other weights.
    is_of_template: bool = False

    @property
    def is_named_by_library(self) -> bool:
        return re.fullmatch(_LIBRARY_NAME, self.weights.name) is not None

    @property
    def config(self) -> dict[str, Any]:
        return self.configs.get(CONFIG, {})


def model_files(source: Checkpoint, model_path: str) -> ModelFiles:
    weights = next((part for name, part in source.parts.items() if is_within(model_path, name)), source).path
    is_named_by_library = re.fullmatch(_LIBRARY_NAME, weights.name) is not None
    places = list(dict.fromkeys(_places(source, weights, is_named_by_library)))
    for folder in places:
        configs = {name: read_config(folder / name) for name in CONFIGS if _is_there(folder / name)}
        is_marked = any(mark in config for config in configs.values() for mark in _MARKS_OF_A_CONFIG)
        if is_marked or (configs and (is_named_by_library or source.folder)):
            has_code = any("auto_map" in config for config in configs.values())
            return ModelFiles(weights, folder, configs, files_to_carry(folder, has_code))
    return ModelFiles(weights, places[0])


def _places(source: Checkpoint, weights: Location, is_named_by_library: bool) -> Iterator[Location]:
    own = weights if is_folder(weights) else weights.absolute().parent
    yield own
    if is_named_by_library:
        return
    if re.fullmatch(_INNER_FOLDER, own.name):
        yield own.parent
    yield own / _CONFIG_FOLDER
    if source.folder:
        yield from (source.folder, source.folder / _CONFIG_FOLDER)


def _is_there(path: Location) -> bool:
    """A signed link opens one file, and its server refuses to speak of any other."""
    try:
        return has_file(path)
    except (OSError, Unreadable):
        if isinstance(path, Url) and path.query:
            return False
        return is_file(path)


def read_config(path: Location) -> dict[str, Any]:
    with open_json(path) as opened:
        if not isinstance(opened.root, dict):
            raise Unreadable(tr("{name} is JSON, but not a config: it has no keys.", name=path.name))
        return opened.root


def files_to_carry(folder: Location, with_code: bool = False) -> dict[str, Location]:
    found = {}
    for path in entries_of(folder):
        name = path.name
        is_code = with_code and name.endswith(".py") and name != _TRAINER_SCRIPT
        if is_code or re.fullmatch(f"{LOADED_FILE}|{_ABOUT_THE_MODEL}", name):
            found[name] = path
        elif re.fullmatch(_LOADED_FOLDER, name) and is_folder(path):
            found |= {f"{name}/{inner.name}": inner for inner in entries_of(path)}
    return {name: path for name, path in found.items() if name != MODEL_INDEX or is_file(folder / CONFIG)}


def entries_of(folder: Location) -> list[Location]:
    """Without hidden files. A server may list any name, so each is checked."""
    if is_unlisted(folder):
        return [folder / name for name in _USUAL.split() if has_file(folder / name)]
    paths = [path for path in listing(folder) if not path.name.startswith(".")]
    if isinstance(folder, Url):
        return [inside(folder, path.name, folder.name) for path in paths]
    return paths
