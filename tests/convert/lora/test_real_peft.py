"""A merged folder loads with from_pretrained, and gives what peft's own merge gives."""

import copy

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.core.errors import Refused
from tests.hugging_face import read_json

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

TOKENS = torch.tensor([[3, 4, 5, 6]])
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
MODELS = {
    "llama": ("LlamaForCausalLM", {**SIZES, "tie_word_embeddings": False}),
    "tied": ("LlamaForCausalLM", {**SIZES, "tie_word_embeddings": True}),
    "biased": ("LlamaForCausalLM", {**SIZES, "attention_bias": True}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 8, "n_layer": 2, "n_head": 1}),
    "bigcode": ("GPTBigCodeForCausalLM", {"n_embd": 8, "n_layer": 1, "n_head": 2}),
    "neox": ("GPTNeoXForCausalLM", {**SIZES, "tie_word_embeddings": True}),
    "bert": ("BertForMaskedLM", SIZES),
    "t5": (
        "T5ForConditionalGeneration",
        {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2},
    ),
    "bart": ("BartForConditionalGeneration", {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1}),
}
Q = {"target_modules": ["q_proj"]}
CASES = {
    "all layers": ("llama", {"target_modules": "all-linear"}),
    "patterns": (
        "llama",
        {
            "target_modules": ["q_proj", "up_proj"],
            "rank_pattern": {"up_proj": 3},
            "alpha_pattern": {r"layers\.1\..*_proj": 11, "^model.layers.0.mlp.up_proj": 1, "proj": 99},
            "use_rslora": True,
        },
    ),
    "some blocks": ("llama", {**Q, "layers_to_transform": 0}),
    "a regex": ("llama", {"target_modules": r".*\.1\..*[qv]_proj"}),
    "lora_bias": ("biased", {**Q, "lora_bias": True}),
    "all biases": ("bert", {"target_modules": ["query"], "bias": "all"}),
    "DoRA on a table": ("llama", {"target_modules": ["embed_tokens", "lm_head"], "use_dora": True}),
    "DoRA on Conv1D": ("gpt2", {"target_modules": ["c_attn", "c_proj"], "use_dora": True}),
    "Conv1D and Linear": ("gpt2", {"target_modules": ["c_proj", "lm_head"]}),
    "Linear named as Conv1D": ("bigcode", {"target_modules": ["c_proj"], "fan_in_fan_out": True}),
    "a tied table": ("tied", {"target_modules": ["embed_tokens"]}),
    "a tied head": ("tied", {"target_modules": ["lm_head"]}),
    "both tied": ("tied", {"target_modules": ["embed_tokens", "lm_head"]}),
    "a saved head": ("tied", {**Q, "modules_to_save": ["lm_head"]}),
    "a saved table": ("tied", {**Q, "modules_to_save": ["embed_tokens"]}),
    "both saved": ("tied", {**Q, "modules_to_save": ["embed_tokens", "lm_head"]}),
    "saved and kept tied": ("tied", {**Q, "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "a saved head on a LoRA's table": (
        "tied",
        {"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head"]},
    ),
    "NeoX's table": ("neox", {"target_modules": ["dense"], "modules_to_save": ["embed_in"]}),
    "BERT's head": ("bert", {"target_modules": ["query"], "modules_to_save": ["cls"]}),
    "T5": ("t5", {"target_modules": ["q", "v", "lm_head"]}),
    "BART's head": ("bart", {**Q, "modules_to_save": ["lm_head"]}),
    **{
        start: ("llama", {**Q, "init_lora_weights": start})
        for start in ("gaussian", "orthogonal", "mica", "nora")
    },
}


def saved_base(name, **changes):
    import transformers

    torch.manual_seed(0)
    kind, sizes = getattr(transformers, MODELS[name][0]), MODELS[name][1] | changes
    kind(kind.config_class(vocab_size=19, **sizes)).save_pretrained("base")
    return kind.from_pretrained("base")


def trained(base, folder="adapter", **options):
    import peft

    model = peft.get_peft_model(base, peft.LoraConfig(**{"r": 2, "lora_alpha": 3, **options})).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += torch.randn_like(parameter) / 8
    model.save_pretrained(folder)
    return model


def logits(model):
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(input_ids=TOKENS, **more).logits


def loaded(kind, folder="out"):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    return model


def assert_merges_to(expected, kind, lora="adapter", **options):
    explorer.export("base", "out/", lora=lora, **options)
    torch.testing.assert_close(logits(loaded(kind)), expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_merge_gives_the_logits_of_merge_and_unload(case):
    name, options = CASES[case]
    base = saved_base(name)
    assert_merges_to(logits(trained(base, **options).merge_and_unload()), type(base))


@pytest.mark.parametrize("name", ["tied", "gpt2", "bert"])
def test_untied_weights_give_the_logits_of_training(name):
    base = saved_base(name)
    table = {"tied": "embed_tokens", "gpt2": "wte", "bert": "word_embeddings"}[name]
    assert_merges_to(logits(trained(base, target_modules=[table])), type(base), lora_untie=True)


def test_a_lora_that_was_tied_in_training_gives_the_logits_of_training():
    base = saved_base("tied")
    model = trained(base, target_modules=["embed_tokens"], ensure_weight_tying=True)
    assert_merges_to(logits(model), type(base))


@pytest.mark.parametrize("name", ["llama", "tied"])
@pytest.mark.parametrize(
    "options",
    [
        Q,
        {"target_modules": ["embed_tokens", "lm_head"]},
        {**Q, "modules_to_save": ["embed_tokens", "lm_head"]},
    ],
)
def test_a_resized_vocabulary_reaches_the_config(name, options):
    base = saved_base(name)
    base.resize_token_embeddings(23)
    assert_merges_to(logits(trained(base, **options).merge_and_unload()), type(base))


@pytest.mark.parametrize(("name", "target"), [("tied", "q_proj"), ("gpt2", "c_attn"), ("bert", "query")])
def test_a_head_that_only_the_adapter_has_is_added(name, target):
    from transformers import AutoModel, AutoModelForSequenceClassification

    saved_base(name, pad_token_id=0)
    AutoModel.from_pretrained("base").save_pretrained("base")
    base = AutoModelForSequenceClassification.from_pretrained("base", num_labels=3)
    model = trained(base, target_modules=[target], task_type="SEQ_CLS")
    assert_merges_to(logits(model), AutoModelForSequenceClassification)
    assert read_json("out/config.json")["architectures"] == [type(base).__name__]


def test_layers_that_transformers_renames_as_it_loads_are_found():
    from transformers import ViTConfig, ViTForImageClassification

    ViTForImageClassification(ViTConfig(**SIZES, image_size=16, patch_size=8)).save_pretrained("base")
    base = ViTForImageClassification.from_pretrained("base", num_labels=5, ignore_mismatched_sizes=True)
    expected = trained(base, target_modules="all-linear", modules_to_save=["classifier"]).merge_and_unload()
    explorer.export("base", "out/", lora="adapter")
    torch.testing.assert_close(loaded(ViTForImageClassification).state_dict(), expected.state_dict())


@pytest.mark.parametrize("use_dora", [False, True])
def test_two_adapters_merge_as_peft_merges_them(use_dora):
    import peft

    base = saved_base("llama")
    for folder in "ab":
        trained(copy.deepcopy(base), folder, **Q, use_dora=use_dora)
    model = peft.PeftModel.from_pretrained(base, "a", "a")
    model.load_adapter("b", "b")
    assert_merges_to(logits(model.merge_and_unload(adapter_names=["a", "b"])), type(base), ["a", "b"])


def test_torchs_own_attention_and_convolutions_merge():
    nn = torch.nn
    layers = {"attn": nn.MultiheadAttention(8, 2), "line": nn.Conv1d(3, 4, 3), "cube": nn.Conv3d(3, 4, 2)}
    base = nn.ModuleDict(layers)
    torch.save(base.state_dict(), "base.pt")
    expected = trained(base, target_modules=list(layers)).merge_and_unload().state_dict()
    explorer.export("base.pt", "out.pt", lora="adapter")
    torch.testing.assert_close(dict(torch.load("out.pt")), dict(expected))


@pytest.mark.parametrize(
    ("kind", "options", "named"),
    [
        ("LoraConfig", {"init_lora_weights": "pissa"}, "pissa"),
        ("LoraConfig", {"init_lora_weights": "olora"}, "olora"),
        ("LoraConfig", {"trainable_token_indices": [1]}, "trainable_token_indices"),
        ("LoHaConfig", {}, "LOHA"),
        ("LoKrConfig", {}, "LOKR"),
        ("IA3Config", {"feedforward_modules": []}, "IA3"),
        ("AdaLoraConfig", {"total_step": 5}, "ADALORA"),
    ],
)
def test_what_else_peft_saves_is_refused_by_name(kind, options, named):
    import peft

    peft.get_peft_model(saved_base("llama"), getattr(peft, kind)(**Q, **options)).save_pretrained("adapter")
    with pytest.raises(Refused, match=named):
        explorer.export("base", "out/", lora="adapter")


@pytest.fixture
def pipeline():
    import diffusers
    import transformers

    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(4, 8),
        layers_per_block=2,
        norm_num_groups=2,
        cross_attention_dim=16,
        attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    )
    vae = diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2)
    text = transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=19, **SIZES))
    parts = vae, text, None, unet, diffusers.DDIMScheduler(), None, None
    made = diffusers.StableDiffusionPipeline(*parts, requires_safety_checker=False)
    made.save_pretrained("base")
    return made


# kohya's name for each, with the shape of its weight. For SDXL it takes Stable Diffusion's own names.
KOHYA = {
    "te_text_model_encoder_layers_1_self_attn_q_proj": (16, 16),
    "te_text_model_encoder_layers_1_self_attn_out_proj": (16, 16),
    "te_text_model_encoder_layers_0_mlp_fc1": (24, 16),
    "unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k": (8, 16),
    "unet_input_blocks_2_0_in_layers_2": (4, 4, 3, 3),
    "unet_input_blocks_3_0_op": (4, 4, 3, 3),
    "unet_input_blocks_4_0_skip_connection": (8, 4, 1, 1),
    "unet_middle_block_1_proj_in": (8, 8, 1, 1),
    "unet_middle_block_2_out_layers_3": (8, 8, 3, 3),
    "unet_output_blocks_1_1_transformer_blocks_0_attn1_to_out_0": (8, 8),
    "unet_output_blocks_2_2_conv": (8, 8, 3, 3),
}


@pytest.mark.parametrize("saved_again", [False, True], ids=["kohya", "diffusers"])
def test_a_pipeline_merges_as_diffusers_fuses_it(pipeline, saved_again):
    from peft import get_peft_model_state_dict

    tensors = {}
    for name, shape in KOHYA.items():
        tensors[f"lora_{name}.lora_down.weight"] = torch.randn(2, *shape[1:])
        tensors[f"lora_{name}.lora_up.weight"] = torch.randn(shape[0], 2, *[1] * (len(shape) - 2))
        tensors[f"lora_{name}.alpha"] = torch.tensor(3.0)
    save_file(tensors, "kohya.safetensors")
    pipeline.load_lora_weights(
        ".", weight_name="kohya.safetensors", adapter_name="one", unet_config=pipeline.unet.config
    )
    parts = {"unet": pipeline.unet, "text_encoder": pipeline.text_encoder}
    pipeline.save_lora_weights(
        "again",
        **{
            f"{name}_lora_layers": get_peft_model_state_dict(one, adapter_name="one")
            for name, one in parts.items()
        },
        **{f"{name}_lora_adapter_metadata": one.peft_config["one"].to_dict() for name, one in parts.items()},
    )
    pipeline.fuse_lora(lora_scale=0.5)
    pipeline.unload_lora_weights()
    explorer.export("base", "out/", lora={"again" if saved_again else "kohya.safetensors": 0.5})
    for name, fused in parts.items():
        torch.testing.assert_close(
            type(fused).from_pretrained(f"out/{name}").state_dict(), fused.state_dict()
        )


@pytest.mark.models
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_an_adapter_that_was_trained_on_a_public_model_merges_as_in_peft(name):
    import peft
    from huggingface_hub import snapshot_download
    from transformers import AutoModelForCausalLM

    folder = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
    model = peft.get_peft_model(
        AutoModelForCausalLM.from_pretrained(folder),
        peft.LoraConfig(target_modules="all-linear", lora_alpha=12, task_type="CAUSAL_LM"),
    )
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], 1e-3)
    for _ in range(2):
        model(input_ids=TOKENS, labels=TOKENS).loss.backward()
        optimizer.step()
    model.save_pretrained("adapter")
    explorer.export(folder, "out/", lora="adapter")
    ours, theirs = loaded(AutoModelForCausalLM), model.merge_and_unload().eval()
    torch.testing.assert_close(logits(ours), logits(theirs), atol=1e-4, rtol=1e-5)
