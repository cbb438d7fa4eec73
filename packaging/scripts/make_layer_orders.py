"""Surveys the order in which each architecture of transformers builds its layers.

    make_layer_orders.py survey FOLDER    run with each of the SURVEYED_VERSIONS of transformers
    make_layer_orders.py write FOLDER     writes resources/layer_orders.txt from those surveys

A line of the table has a module's role, its children in order, and the model types that have such a module.
"""

import json
import os
import re
import sys
import warnings
from collections import defaultdict
from importlib import metadata
from itertools import groupby, product
from pathlib import Path

from explorer.core.resources import resource
from explorer.training.naming.architectures import PLAIN_CHILDREN, SURVEYED_VERSIONS, TABLE, in_version
from explorer.training.naming.model_order import dissolved
from explorer.training.naming.modules import ROOT, child_names, is_number, module_tree, role_of

# Some configs have no default for these.
NEEDED = {
    "head_dim": 64,
    "num_key_value_heads": 1,
    "vocab_size": 64,
    "prediction_length": 4,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 1,
}
# Fewer of these add no other kinds of layer, and are much quicker to build.
AT_MOST = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 8)
# Released models of these types, such as Flan-T5, have layers that the default config does not build.
VARIANTS = {name: [{"feed_forward_proj": "gated-gelu"}] for name in ("t5", "longt5", "udop")}
# These only hold other models, so they have no default config.
PAIRS = ("encoder-decoder", "vision-encoder-decoder", "speech-encoder-decoder")


def classes_by_type():
    from transformers.models.auto import modeling_auto

    found = defaultdict(set)
    for name, mapping in vars(modeling_auto).items():
        if re.fullmatch(r"MODEL_\w*MAPPING_NAMES", name):
            for model_type, classes in mapping.items():
                found[model_type].update([classes] if isinstance(classes, str) else classes)
    return found


def adjust(config):
    for key, value in list(vars(config).items()):
        if hasattr(value, "model_type"):
            adjust(value)
        elif value is None and key in NEEDED:
            setattr(config, key, NEEDED[key])
        elif type(value) is int and key in AT_MOST:
            setattr(config, key, min(value, AT_MOST[key]))


def build(model_type, class_name, settings):
    import torch
    import transformers

    model_class = getattr(transformers, class_name)
    config = (model_class.config_class or transformers.CONFIG_MAPPING[model_type])(**settings)
    adjust(config)
    with torch.device("meta"):
        return model_class(config)


def key_lists(model):
    """Its keys in the model's order: as the model has them, and as they are saved."""
    state = model.state_dict(keep_vars=True)
    yield list(state)
    try:
        from transformers.core_model_loading import revert_weight_conversion
        from transformers.modeling_utils import remove_tied_weights_from_state_dict
    except ImportError:  # before version 5 nothing is renamed
        return
    saved = revert_weight_conversion(model, remove_tied_weights_from_state_dict(dict(state), model))
    keys = {id(tensor): key for key, tensor in saved.items()}
    yield list(dict.fromkeys(keys[id(tensor)] for tensor in state.values() if id(tensor) in keys))


def survey(folder):
    os.environ["HF_HUB_OFFLINE"] = "1"
    warnings.simplefilter("ignore")
    found = defaultdict(list)
    for model_type, classes in classes_by_type().items():
        for class_name, settings in product(sorted(classes), [{}, *VARIANTS.get(model_type, ())]):
            try:
                found[model_type] += key_lists(build(model_type, class_name, settings))
            except Exception as error:  # it needs another library, or a config of its own
                print(f"Left out {class_name}: {type(error).__name__}", file=sys.stderr)
    major, minor, *_ = metadata.version("transformers").split(".")
    Path(folder, f"{major}.{minor}.json").write_text(json.dumps(found))


def keys_in(child):
    if isinstance(child, str):
        return [child]
    return [key for one in child.values() for key in keys_in(one)]


def orders_in(module, places, scattered, role=ROOT):
    """Each module's children in order. A child whose weights do not lie together is added to `scattered`."""
    while True:
        children = dissolved(module, scattered[role])
        owners = sorted((places[key], name) for name, child in children.items() for key in keys_in(child))
        names = [name for name, _ in groupby(name for _, name in owners)]
        if len(names) == len(children):
            break
        scattered[role].update(name for name in children if names.count(name) > 1)
    yield role, child_names(dict.fromkeys(names))
    for name, child in children.items():
        if isinstance(child, dict):
            yield from orders_in(child, places, scattered, role_of(name, role))


def interleaves_blocks(tree, places):
    """The table cannot say that, and the shapes of such a model fit no order."""
    scattered = defaultdict(set)
    names = [name for _, own in orders_in(tree, places, scattered) for name in own if "." in name]
    names += [name for own in scattered.values() for name in own]
    return any(is_number(part) for name in names for part in name.split("."))


def orders_of_type(lists_by_version):
    """Each order, with the versions that have it."""
    models = [
        (version, module_tree(keys), {key: at for at, key in enumerate(keys)})
        for version, lists in lists_by_version.items()
        for keys in set(map(tuple, lists))
        if keys
    ]
    models = [model for model in models if not interleaves_blocks(*model[1:])]
    scattered = defaultdict(set)
    orders, count = {}, None
    # A child that is scattered in one model is listed by its parts in all, so that their orders compare.
    while count != (count := sum(map(len, scattered.values()))):
        orders = defaultdict(set)
        for version, tree, places in models:
            for order in orders_in(tree, places, scattered):
                orders[order].add(version)
    unusual = {role for role, names in orders if names[:2] == ("bias", "weight")}
    return {
        (role, names): versions
        for (role, names), versions in orders.items()
        if names not in PLAIN_CHILDREN or role in unusual
    }


def table(surveys):
    """`surveys` has, for each version, each model type's lists of keys."""
    seen_in = defaultdict(set, {(ROOT, ("encoder", "decoder", "enc_to_dec_proj")): set(PAIRS)})
    for model_type in set().union(*surveys.values()):
        own = {version: found[model_type] for version, found in surveys.items() if found.get(model_type)}
        for order, versions in orders_of_type(own).items():
            in_some = {in_version(model_type, version) for version in versions}
            still_holds = versions == own.keys() and max(surveys) in versions
            seen_in[order] |= {model_type} if still_holds else in_some
    lines = (
        f"{role}: {' '.join(names)} | {' '.join(sorted(own))}\n" for (role, names), own in seen_in.items()
    )
    return "".join(sorted(lines))


def write(folder):
    surveys = {
        (major, minor): json.loads(Path(folder, f"{major}.{minor}.json").read_text())
        for major, minor in SURVEYED_VERSIONS
    }
    resource(TABLE).write_text(table(surveys), encoding="utf-8")


if __name__ == "__main__":
    {"survey": survey, "write": write}[sys.argv[1]](sys.argv[2])
