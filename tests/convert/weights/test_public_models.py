"""Real models from huggingface.co. `make test-frameworks` installs their libraries and runs these."""

import numpy as np
import paddle
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import explorer
from tests.support import assert_same

# Which warnings these libraries give changes with each of their releases.
pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore")]


def download(name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(name, "model.safetensors")


def resnet18(weights, x):
    def unit(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        statistics = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), *statistics)

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        skip = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = (
            unit(unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu(), f"{block}.conv2", f"{block}.bn2")
            + skip
        ).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_resnet18_gives_the_same_logits_in_paddle():
    source = download("timm/resnet18.a1_in1k")
    explorer.export(source, "out.pdparams")
    model = paddle.vision.models.resnet18()
    model.eval()
    assert model.set_state_dict(paddle.load("out.pdparams")) == ([], [])
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(
        model(paddle.to_tensor(images.numpy())).numpy(), resnet18(load_file(source), images), atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "model_class"),
    [
        ("openai-community/gpt2", "GPT2Model"),
        ("google-bert/bert-base-uncased", "BertForPreTraining"),
        ("google-t5/t5-small", "T5ForConditionalGeneration"),
        ("google/vit-base-patch16-224", "ViTForImageClassification"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "LlamaForCausalLM"),
    ],
)
def test_common_models_convert_unasked_and_exactly_their_linears_are_transposed(name, model_class):
    import transformers

    source = download(name)
    original = load_file(source)
    # The library renames weights as it loads them, so they are told apart by their values.
    model = getattr(transformers, model_class).from_pretrained(
        name, dtype=next(iter(original.values())).dtype
    )
    classes = {}
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            classes.setdefault((weight.shape, float(weight.detach().double().sum())), set()).add(
                type(module).__name__
            )
    rows = explorer.export(source, "out.pdparams").plan.rows
    for row in (row for row in rows if len(row.shape) == 2):
        real = classes.get((original[row.source].shape, float(original[row.source].double().sum())))
        if real is None:  # saved, but no longer part of the model
            assert "relative_attention_bias" in row.source
            assert row.action == "copy"
        else:
            assert ("transpose" in row.action) == (real == {"Linear"}) or (
                len(real) > 1 and "decoder" in row.source
            ), row
    assert {row.action for row in rows} <= {"copy", "transpose"}
    explorer.export("out.pdparams", "back.safetensors", layout="torch")
    assert_same(dict(sorted(load_file("back.safetensors").items())), dict(sorted(original.items())))


@pytest.mark.parametrize("to", ["safetensors", "torch"])
def test_transformers_loads_our_shards(to):
    import transformers

    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=99, n_embd=8, n_layer=2, n_head=1)
    )
    torch.save(model.state_dict(), "in.pth")
    assert len(explorer.export("in.pth", "hub", to=to, max_shard_size="5kB").written) > 3
    model.config.save_pretrained("hub")
    assert_same(transformers.GPT2LMHeadModel.from_pretrained("hub").state_dict(), model.state_dict())
