"""One architecture from two real libraries, at a tiny size."""

from collections.abc import Callable
from typing import NamedTuple

import paddle
import transformers
from diffusers.models.autoencoders.vae import Decoder

from tests.convert.real_pairs import scripts
from tests.convert.real_pairs.libraries import paddlenlp_models, timm_models

BERT = {
    "vocab_size": scripts.WORDS,
    "hidden_size": scripts.WIDTH,
    "num_hidden_layers": scripts.DEPTH,
    "num_attention_heads": scripts.HEADS,
    "intermediate_size": 24,
    "max_position_embeddings": scripts.POSITIONS,
}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LLAMA = (
    BERT
    | TOKENS
    | {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-6}
)
T5 = {"vocab_size": 53, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}
BART = {"vocab_size": 53, "d_model": 16, "max_position_embeddings": 20} | {
    f"{stack}_{setting}": value
    for stack in ("encoder", "decoder")
    for setting, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 24))
}
SWIN = {"patch_size": 2, "embed_dim": 8, "depths": [2, 2, 2], "num_heads": [1, 2, 4], "window_size": 4}
DEPTHS, WIDTHS = [2, 2, 3, 2], [8, 16, 24, 32]


class Pair(NamedTuple):
    first: Callable
    second: Callable
    # "ids", "ids twice" (for an encoder and a decoder) or "image".
    takes: str = "ids"
    # What no file shows, and a user has to answer: the option, and the order of the rows in each model.
    rows: tuple[str, str, str] | None = None
    heads: str | None = None


def hf(name, **settings):
    def build():
        model = getattr(transformers, name)
        return model(model.config_class(**settings))

    return build


def nlp(name, **settings):
    def build():
        model = getattr(paddlenlp_models(), name)
        config = model.config_class(**settings)
        # Its constructor ignores the settings that fuse weights.
        vars(config).update({key: value for key, value in settings.items() if key.startswith("fuse")})
        return model(config)

    return build


def timm(name, **settings):
    return lambda: getattr(timm_models(), name)(**settings, num_classes=2)


def in_both(name, settings, **more):
    return Pair(hf(name, **settings), nlp(name, **settings), **more)


FUSED_LLAMA = nlp("LlamaForCausalLM", **LLAMA, fuse_attention_qkv=True, fuse_attention_ffn=True)
PAIRS = {
    "t5": in_both("T5Model", T5 | {"feed_forward_proj": "gated-gelu"}, takes="ids twice"),
    "bart": in_both("BartModel", BART, takes="ids twice"),
    "electra": in_both("ElectraModel", BERT | {"embedding_size": 8}),
    "qwen2": in_both("Qwen2ForCausalLM", LLAMA),
    "bloom": in_both(
        "BloomModel",
        {"vocab_size": 53, "hidden_size": 16, "n_layer": 3, "n_head": 2},
        rows=("qkv", "interleaved", "interleaved"),
    ),
    "opt": Pair(
        hf("OPTModel", **BERT, ffn_dim=24, word_embed_proj_dim=16),
        nlp("OPTModel", **BERT, word_embed_proj_dim=16, hidden_act="relu", type_vocab_size=0),
    ),
    "distilbert": Pair(
        hf(
            "DistilBertModel",
            vocab_size=53,
            dim=16,
            n_layers=3,
            n_heads=2,
            hidden_dim=24,
            max_position_embeddings=20,
        ),
        nlp("DistilBertModel", **BERT),
    ),
    "phi3-llama": Pair(
        hf("Phi3ForCausalLM", **LLAMA),
        hf("LlamaForCausalLM", **LLAMA),
        rows=("qkv", "concatenated", "separate"),
    ),
    "llama-fused-llama": Pair(
        nlp("LlamaForCausalLM", **LLAMA), FUSED_LLAMA, rows=("qkv", "separate", "interleaved"), heads="4,2"
    ),
    "script-llama": Pair(
        scripts.ReferenceLlama,
        hf("LlamaForCausalLM", **LLAMA),
        rows=("rotary", "pairs", "halves"),
        heads="4,2",
    ),
    "script-vae": Pair(
        lambda: scripts.LatentDecoder([8, 16, 24, 24]),
        lambda: Decoder(
            3, 3, ["UpDecoderBlock2D"] * 4, [8, 16, 24, 24], layers_per_block=1, norm_num_groups=4
        ),
        takes="image",
    ),
    "script-gpt2": Pair(
        scripts.SmallGPT, hf("GPT2LMHeadModel", vocab_size=53, n_embd=16, n_layer=3, n_head=2, n_positions=20)
    ),
    "script-bert": Pair(
        scripts.SmallBert, lambda: transformers.BertModel(transformers.BertConfig(**BERT), False)
    ),
    "vit": Pair(
        timm(
            "VisionTransformer", img_size=32, patch_size=8, embed_dim=16, depth=3, num_heads=2, mlp_ratio=1.5
        ),
        hf("ViTForImageClassification", **BERT, image_size=32, patch_size=8, layer_norm_eps=1e-6),
        takes="image",
        rows=("qkv", "concatenated", "separate"),
    ),
    "swin": Pair(
        timm("SwinTransformer", **SWIN, img_size=32),
        hf("SwinForImageClassification", **SWIN, image_size=32),
        takes="image",
        rows=("qkv", "concatenated", "separate"),
    ),
    "convnext": Pair(
        timm("ConvNeXt", depths=DEPTHS, dims=WIDTHS),
        hf("ConvNextForImageClassification", depths=DEPTHS, hidden_sizes=WIDTHS, layer_norm_eps=1e-6),
        takes="image",
    ),
    "resnet": Pair(
        hf(
            "ResNetForImageClassification",
            layer_type="basic",
            depths=[2] * 4,
            hidden_sizes=[64, 128, 256, 512],
        ),
        lambda: paddle.vision.models.resnet18(num_classes=2),
        takes="image",
    ),
    "mobilenet": Pair(
        lambda: scripts.sequential_mobilenet(7),
        lambda: paddle.vision.models.mobilenet_v1(scale=0.25, num_classes=7),
        takes="image",
    ),
}
