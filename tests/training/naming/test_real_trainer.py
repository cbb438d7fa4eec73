"""Names and edits by name, in folders that the real Trainer and accelerate saved."""

import re
import warnings
from pathlib import Path

import pytest
import torch

import explorer
from tests.training.naming.folders import possible_names

pytestmark = pytest.mark.frameworks

TEXT = {"vocab_size": 37, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**TEXT, **SIZES, "num_key_value_heads": 2, "head_dim": 8}
BART = {**TEXT, "d_model": 16, "decoder_start_token_id": 1} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 24))
}
VISION = {**SIZES, "image_size": 8, "patch_size": 4}
MODELS = {
    "llama": ("LlamaForCausalLM", {**DECODER, "num_hidden_layers": 11}),
    "llama_tied": ("LlamaForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "llama_grouped": ("LlamaForCausalLM", {**DECODER, "num_key_value_heads": 1}),
    "llama_grouped_tied": (
        "LlamaForCausalLM",
        {**DECODER, "num_key_value_heads": 1, "tie_word_embeddings": True},
    ),
    "gpt2": ("GPT2LMHeadModel", {**TEXT, "n_embd": 16, "n_layer": 2, "n_head": 2}),
    "bert": ("BertForMaskedLM", {**TEXT, **SIZES}),
    "bert_classifier": ("BertForSequenceClassification", {**TEXT, **SIZES}),
    "vit": ("ViTForImageClassification", VISION),
    "t5": (
        "T5ForConditionalGeneration",
        {
            **TEXT,
            "d_model": 16,
            "d_kv": 8,
            "d_ff": 24,
            "num_layers": 2,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
    ),
    "bart": ("BartForConditionalGeneration", BART),
    "opt": ("OPTForCausalLM", {**TEXT, **SIZES, "ffn_dim": 24, "word_embed_proj_dim": 16}),
    "xglm": (
        "XGLMForCausalLM",
        {**TEXT, "d_model": 16, "ffn_dim": 24, "num_layers": 2, "attention_heads": 2},
    ),
    "gpt_neox": ("GPTNeoXForCausalLM", {**TEXT, **SIZES}),
    "gemma2": ("Gemma2ForCausalLM", DECODER),
    "qwen3": ("Qwen3ForCausalLM", DECODER),
    "mixtral": ("MixtralForCausalLM", {**DECODER, "num_local_experts": 3}),
    "swin": (
        "SwinForImageClassification",
        {
            "image_size": 8,
            "patch_size": 2,
            "embed_dim": 8,
            "depths": [2, 2],
            "num_heads": [2, 2],
            "window_size": 2,
        },
    ),
}
MODELS["flan_t5"] = (MODELS["t5"][0], {**MODELS["t5"][1], "feed_forward_proj": "gated-gelu"})
ADAPTERS = {
    "q and v": ("llama_tied", {"target_modules": ["q_proj", "v_proj"]}),
    "v before q": ("xglm", {"target_modules": ["q_proj", "v_proj"]}),
    "all": ("llama_tied", {"target_modules": "all-linear"}),
    "dora": ("llama_grouped", {"target_modules": "all-linear", "use_dora": True}),
    "head": (
        "llama_grouped",
        {"target_modules": ["k_proj", "o_proj"], "modules_to_save": ["lm_head", "norm"]},
    ),
    "biases": ("bert", {"target_modules": ["query", "value"], "bias": "all"}),
    "embedding": ("llama_grouped", {"target_modules": ["embed_tokens", "up_proj"]}),
    "k, v and q": ("opt", {"target_modules": ["q_proj", "k_proj", "v_proj"]}),
    "vit": ("vit", {"target_modules": "all-linear"}),
}


@pytest.fixture(autouse=True)
def quiet_libraries():
    with warnings.catch_warnings(action="ignore"):
        yield


def build(name, lora=None):
    import transformers

    torch.manual_seed(0)
    class_name, config = MODELS[name]
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**config))
    if lora is None:
        return model
    from peft import LoraConfig, get_peft_model

    return get_peft_model(
        model, LoraConfig(r=4, task_type=None if name in ("vit", "bert") else "CAUSAL_LM", **lora)
    )


def examples(model):
    random = torch.Generator().manual_seed(1)
    if model.main_input_name == "pixel_values":
        return [{"pixel_values": one, "labels": 1} for one in torch.rand(16, 3, 8, 8, generator=random)]
    is_classifier = type(model).__name__.endswith("Classification")
    rows = torch.randint(3, 37, (16, 6), generator=random)
    return [{"input_ids": row, "labels": 1 if is_classifier else row} for row in rows]


def trained(model, trainer_class=None, resume=None, steps=3, **options):
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        "resumed" if resume else "run",
        **{"learning_rate": 1e-2, "weight_decay": 0.1, "lr_scheduler_type": "constant", **options},
        max_steps=steps,
        per_device_train_batch_size=4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    trainer = (trainer_class or Trainer)(model, arguments, train_dataset=examples(model))
    trainer.train(resume_from_checkpoint=resume)
    return trainer


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def wrongly_named(folder, model, optimizer):
    """A name is right if its saved weight has the values of the slot's parameter."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    with explorer.open(folder) as saved:
        weights = {
            path.partition("/")[2]: one.numpy() for path, one in saved.tensors if "safetensors" in path
        }

    def is_own(name, parameter):
        if name in weights:
            return torch.equal(torch.tensor(weights[name]), parameter)
        # Experts, which are not saved as one weight.
        return (
            name.split(".")[2::2] == names[parameter].split(".")[2::2] and name[-9:] == names[parameter][-9:]
        )

    return [
        names[parameter]
        for possible, parameter in zip(possible_names(folder), parameters_of(optimizer), strict=True)
        if not any(is_own(name, parameter) for name in possible)
    ]


def assert_named_in_full(trainer, folder="run/checkpoint-3"):
    assert not wrongly_named(folder, trainer.model, trainer.optimizer)
    assert [possible for possible in possible_names(folder) if len(possible) > 1] == []


@pytest.mark.parametrize("name", MODELS)
def test_a_trainer_run_is_named_in_full(name):
    assert_named_in_full(trained(build(name)))


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_lora_run_is_named_in_full(name):
    assert_named_in_full(trained(build(*ADAPTERS[name])))


@pytest.mark.parametrize("optim", ["adafactor", "sgd", "adamw_bnb_8bit", "adamw_torch_8bit"])
def test_other_kinds_of_state_are_named_in_full(optim):
    assert_named_in_full(trained(build("llama_tied"), optim=optim))


def test_sharded_weights_are_named_in_full():
    trainer = trained(build("llama"))
    Path("run/checkpoint-3/model.safetensors").unlink()
    trainer.model.save_pretrained("run/checkpoint-3", max_shard_size="20KB")
    assert_named_in_full(trainer)


@pytest.mark.parametrize("frozen", ["embeddings", "layer.0", "layer.1.attention", "LayerNorm", "bert"])
def test_frozen_layers_cause_no_wrong_name(frozen):
    model = build("bert_classifier")
    for name, parameter in model.named_parameters():
        parameter.requires_grad = frozen not in name
    assert not wrongly_named("run/checkpoint-3", model, trained(model).optimizer)


@pytest.mark.parametrize("arguments", [("llama",), ("t5",), ("bart",), ("vit",), ADAPTERS["head"]])
def test_an_accelerate_run_gets_no_wrong_name(arguments):
    from accelerate import Accelerator
    from transformers import default_data_collator

    accelerator, model = Accelerator(cpu=True), build(*arguments)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
    accelerator.backward(model(**default_data_collator(examples(model))).loss)
    optimizer.step()
    assert not wrongly_named(accelerator.save_state("state"), model, optimizer)


@pytest.mark.parametrize(
    ("arguments", "selector", "part", "is_known"),
    [
        (("llama",), "model.layers.1.*", "model.layers.1.", True),
        (("llama_tied",), "*.self_attn.*", ".self_attn.", False),
        (("mixtral",), "*.experts.*", ".experts.", True),
        (ADAPTERS["all"], "*lora_B*", "lora_B", True),
    ],
)
def test_the_trainer_resumes_an_edit_by_name_with_the_offered_code(arguments, selector, part, is_known):
    from transformers import Trainer

    before = trained(build(*arguments))
    if not is_known:
        Path("run/checkpoint-3/config.json").write_text('{"model_type": "mine"}')
    edited = explorer.edit("run/checkpoint-3", "checkpoint-3", lr_mult={selector: 0.1}).plan.edited
    offered = {"Trainer": Trainer}
    exec(edited.regrouping_code(), offered)
    after = trained(build(*arguments), offered["RegroupedTrainer"], "checkpoint-3", steps=5)
    assert [verdict.holds for verdict in edited.verdicts] == ["yes"]
    rates = {one: group["lr"] for group in after.optimizer.param_groups for one in group["params"]}
    moments = {name: before.optimizer.state[one] for name, one in before.model.named_parameters()}
    for name, parameter in after.model.named_parameters():
        if parameter.requires_grad:
            assert rates[parameter] == pytest.approx(1e-3 if part in name else 1e-2)
            # Two steps cannot lower a second moment by more than this, unless it is another parameter's.
            assert (
                after.optimizer.state[parameter]["exp_avg_sq"] >= 0.99 * moments[name]["exp_avg_sq"]
            ).all()


@pytest.mark.parametrize("arguments", [("llama",), ("vit",), ("t5",), ADAPTERS["head"]])
def test_the_trainer_resumes_a_layer_wise_decay_with_the_offered_code(arguments):
    from transformers import Trainer

    before = trained(build(*arguments))
    options = {"layer_decay": 0.5, "decay_mult": {"!@norm,!@bias": 0}}
    edited = explorer.edit("run/checkpoint-3", "checkpoint-3", **options).plan.edited
    exec(edited.regrouping_code(), offered := {"Trainer": Trainer})
    after = trained(build(*arguments), offered["RegroupedTrainer"], "checkpoint-3", steps=5)
    rates = {one: group["lr"] for group in after.optimizer.param_groups for one in group["params"]}
    moments = {name: before.optimizer.state[one] for name, one in before.model.named_parameters()}
    named = [(name, one) for name, one in after.model.named_parameters() if one.requires_grad]
    blocks = {name: found[0] for name, _ in named if (found := re.match(r".*?\.\d+\.", name))}
    in_order = list(dict.fromkeys(blocks.values()))
    for name, parameter in named:
        if name in blocks:
            assert rates[parameter] == pytest.approx(1e-2 * 0.5 ** in_order[::-1].index(blocks[name]))
        assert (after.optimizer.state[parameter]["exp_avg_sq"] >= 0.99 * moments[name]["exp_avg_sq"]).all()
