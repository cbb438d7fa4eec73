"""Depths and kinds, against the modules of real architectures, in their own order and sorted."""

import re

import pytest
import torch
from torch import nn

from explorer.edits.scripts.parameters import SAVED_UNDER_OWN_NAMES
from explorer.training.selecting.depths import depths_of
from explorer.training.selecting.kinds import kinds_by_name
from tests.convert.real_pairs.libraries import timm_models

pytestmark = pytest.mark.frameworks

# For each model: the classes of its blocks, and what lies below them.
MODELS = {
    "timm/vit_tiny_patch16_224": ("Block", "cls_token|pos_embed|patch_embed"),
    "timm/resnet18": ("BasicBlock", "conv1|bn1"),
    "timm/resnet50": ("Bottleneck", "conv1|bn1"),
    "timm/convnext_tiny": ("ConvNeXtBlock", "stem"),
    "timm/swin_tiny_patch4_window7_224": ("SwinTransformerBlock", "patch_embed"),
    "timm/efficientnet_b0": ("InvertedResidual|DepthwiseSeparableConv", "conv_stem|bn1"),
    "timm/regnety_002": ("Bottleneck", "stem"),
    "BertForSequenceClassification": ("BertLayer", "bert.embeddings"),
    "BertForMaskedLM": ("BertLayer", "bert.embeddings"),
    "GPT2LMHeadModel": ("GPT2Block", "transformer.w[tp]e"),
    "LlamaForCausalLM": ("LlamaDecoderLayer", "model.embed_tokens"),
    "ViTForImageClassification": ("ViTLayer", "vit.embeddings"),
    "T5ForConditionalGeneration": ("T5Block", "shared"),
    "ResNetForImageClassification": ("ResNetBottleNeckLayer", "resnet.embedder"),
}


@pytest.fixture(params=MODELS)
def real(request):
    import transformers

    with torch.device("meta"):
        if request.param.startswith("timm/"):
            model = timm_models().create_model(request.param.removeprefix("timm/"))
        else:
            made = getattr(transformers, request.param)
            model = made(made.config_class())
    return model, *MODELS[request.param]


def shapes_of(model):
    return {key: tuple(tensor.shape) for key, tensor in model.state_dict().items()}


@pytest.mark.parametrize("is_in_order", [True, False])
def test_each_block_lies_one_deeper_than_the_next(real, is_in_order):
    model, classes, bottom = real
    shapes = shapes_of(model)
    found = depths_of(shapes if is_in_order else dict(sorted(shapes.items())), is_in_order)
    blocks = [f"{name}." for name, one in model.named_modules() if re.fullmatch(classes, type(one).__name__)]
    assert found.blocks == blocks
    names = [name for name, _ in model.named_parameters()]
    last = max(at for at, name in enumerate(names) if name.startswith(blocks[-1]))
    depth = 0
    for at, name in reversed(list(enumerate(names))):
        depth = next((steps for steps, block in enumerate(blocks[::-1]) if name.startswith(block)), depth)
        if "encoder.final_layer_norm" in name:
            assert found.by_key[name] == depth + 1
        else:
            assert found.by_key[name] == (len(blocks) if re.match(bottom, name) else depth), name
        assert (name in found.head) == (at > last), name


def test_kinds_are_those_of_the_layers_classes(real):
    model, _, _ = real
    kinds = kinds_by_name(shapes_of(model))
    for name, _ in model.named_parameters():
        owner, _, leaf = name.rpartition(".")
        layer = model.get_submodule(owner)
        wanted = {
            "norm": "Norm" in type(layer).__name__,
            "bias": leaf == "bias",
            "embedding": isinstance(layer, nn.Embedding) or "embed" in leaf,
        }
        assert kinds[name] == ({kind for kind in wanted if wanted[kind]}, set()), name


@pytest.mark.parametrize("model_type", sorted(SAVED_UNDER_OWN_NAMES))
def test_transformers_saves_these_models_under_their_own_names(model_type):
    from transformers import AutoConfig, AutoModel
    from transformers.core_model_loading import revert_weight_conversion

    with torch.device("meta"):
        model = AutoModel.from_config(AutoConfig.for_model(model_type))
    assert revert_weight_conversion(model, model.state_dict()).keys() == model.state_dict().keys()
