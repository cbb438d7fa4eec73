"""Real transformers, peft, diffusers and bitsandbytes load a model folder, and give the same outputs."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import explorer
from tests.hugging_face import files_in
from tests.support import RUNS, assert_same, needs_runs

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

TOKENS = torch.tensor([[3, 4, 5, 6]])
SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "LlamaForCausalLM": {**SIZES, "tie_word_embeddings": True},
    "GPT2LMHeadModel": {"n_embd": 8, "n_layer": 1, "n_head": 1},
    "BertForMaskedLM": SIZES,
    "RobertaForMaskedLM": SIZES,
    "T5ForConditionalGeneration": {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2},
    "BartForConditionalGeneration": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1},
}


def built(name="LlamaForCausalLM"):
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(vocab_size=19, **MODELS[name])).eval()


def logits(model):
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(input_ids=TOKENS, **more).logits


def adapter_in(folder):
    return load_file(Path(folder, "adapter_model.safetensors"))


def loaded(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("options", [{}, {"max_shard_size": "4kB"}, {"to": "torch", "max_shard_size": "4kB"}])
def test_transformers_loads_a_scripts_checkpoint_with_its_ties(name, options):
    model = built(name)
    model.config.save_pretrained("run")
    torch.save({"model": torch.nn.DataParallel(model).state_dict(), "epoch": 1}, "run/last.pt")
    explorer.export("run/last.pt", "out/", **options)
    again = loaded(type(model), "out")
    assert torch.equal(logits(again), logits(model))
    assert again.get_output_embeddings().weight is again.get_input_embeddings().weight


def test_a_cast_model_loads_in_its_new_dtype_with_its_tokenizer():
    import tokenizers
    import transformers

    text = transformers.LlamaConfig(vocab_size=19, dtype="float32", **SIZES)
    vision = transformers.CLIPVisionConfig(image_size=8, patch_size=4, dtype="float32", **SIZES)
    model = transformers.LlavaForConditionalGeneration(
        transformers.LlavaConfig(vision_config=vision, text_config=text, image_token_index=18)
    )
    model.save_pretrained("m")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, chat_template="x").save_pretrained("m")
    explorer.export("m", "out/", dtype="bfloat16")
    expected = type(model).from_pretrained("m", dtype=torch.bfloat16)
    assert_same(loaded(type(model), "out").state_dict(), expected.state_dict())
    assert transformers.AutoTokenizer.from_pretrained("out").chat_template == "x"


def test_transformers_loads_a_distributed_checkpoint():
    from torch.distributed import checkpoint

    model = built()
    model.config.save_pretrained("run")
    checkpoint.save({"model": model.state_dict()}, checkpoint_id="run/pytorch_model_fsdp_0")
    explorer.export("run/pytorch_model_fsdp_0", "out/")
    assert torch.equal(logits(loaded(type(model), "out")), logits(model))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_dora": True},
        {"bias": "all"},
        {"bias": "lora_only"},
        {"modules_to_save": ["ln_f"]},
        {"target_modules": ["wpe", "c_fc"]},
    ],
    ids=str,
)
def test_peft_loads_the_adapter_of_a_live_models_state(settings):
    import peft

    model = peft.get_peft_model(built("GPT2LMHeadModel"), peft.LoraConfig(r=2, **settings)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter)
    model.save_pretrained("run")
    torch.save(model.state_dict(), "run/gathered.pt")
    explorer.export("run/gathered.pt", "out/")
    torch.testing.assert_close(adapter_in("out"), adapter_in("run"), rtol=0, atol=0)
    assert torch.equal(logits(peft.PeftModel.from_pretrained(built("GPT2LMHeadModel"), "out")), logits(model))


@pytest.mark.parametrize(
    "settings", [{"load_in_4bit": True, "bnb_4bit_use_double_quant": True}, {"load_in_8bit": True}]
)
def test_bitsandbytes_loads_the_codes_and_plain_transformers_their_values(settings):
    import transformers

    kind = type(model := built())
    model.save_pretrained("base")
    config = transformers.BitsAndBytesConfig(**settings)
    kind.from_pretrained("base", quantization_config=config, device_map="cpu").save_pretrained("coded")
    coded = kind.from_pretrained("coded", device_map="cpu")
    explorer.export("coded", "copy/", max_shard_size="3kB")
    assert torch.equal(logits(kind.from_pretrained("copy", device_map="cpu")), logits(coded))
    explorer.export("coded", "plain/", dtype="float32")
    plain = loaded(kind, "plain")
    assert not hasattr(plain.config, "quantization_config")
    torch.testing.assert_close(logits(plain), logits(coded.dequantize()))


def image_of(folder, **options):
    import diffusers

    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, **options)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(num_inference_steps=1, generator=torch.manual_seed(0), output_type="np").images


def unet():
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    return diffusers.UNet2DModel(sample_size=4, layers_per_block=1, norm_num_groups=2, **blocks)


@pytest.mark.parametrize("variant", [None, "fp16"])
@pytest.mark.parametrize("options", [{}, {"max_shard_size": "4kB"}, {"to": "torch"}])
def test_diffusers_loads_a_pipeline(variant, options):
    import diffusers

    pipeline = diffusers.DDIMPipeline(unet(), diffusers.DDIMScheduler())
    pipeline.save_pretrained("p", variant=variant, max_shard_size="8KB")
    explorer.export("p", "out/", **options)
    # Kernels round by the alignment of the mapped weights.
    torch.testing.assert_close(image_of("out"), image_of("p", variant=variant))


def test_diffusers_loads_the_average_of_a_scripts_checkpoint():
    from diffusers.training_utils import EMAModel

    model, average = unet(), unet()
    model.save_pretrained("checkpoint-1/unet")
    EMAModel(average.parameters(), model_cls=type(model), model_config=model.config).save_pretrained(
        "checkpoint-1/unet_ema"
    )
    torch.save(torch.optim.AdamW(model.parameters()).state_dict(), "checkpoint-1/optimizer.bin")
    explorer.export("checkpoint-1", "out/", pick="unet_ema")
    assert_same(loaded(type(model), "out").state_dict(), average.state_dict())


@needs_runs
@pytest.mark.parametrize("run", ["zero2", "zero3_no_gather"])
def test_transformers_loads_the_masters_of_a_zero_run(run):
    import transformers

    explorer.export(RUNS / "hf_trainer" / run / "checkpoint-4", "out/")
    weights = loaded(transformers.AutoModelForCausalLM, "out").state_dict()
    for key, truth in torch.load(RUNS / "hf_trainer" / run / "truth_fp32.pt").items():
        assert torch.equal(weights[key], truth)


@needs_runs
def test_the_adapter_of_a_zero_run_is_the_one_that_peft_saved():
    source = RUNS / "hf_trainer/zero3_lora/checkpoint-4"
    explorer.export(source, "out/")
    assert files_in("out") == ["adapter_config.json", "adapter_model.safetensors"]
    torch.testing.assert_close(adapter_in("out"), adapter_in(source), rtol=0, atol=0)
