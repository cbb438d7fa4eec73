"""Real bitsandbytes, torchao and transformers are the oracles of the values."""

import itertools

import pytest
import torch

import explorer
from tests.formats.quantized.layouts import as_torch, float8, in_layer
from tests.support import assert_same

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def decoded(saved, key="fc.weight"):
    torch.save(saved, "in.pth")
    with explorer.open("in.pth") as checkpoint:
        return as_torch(checkpoint[key])


def unsigned_zeros(values):
    """Only some of bitsandbytes' kernels give fp4's second zero a sign. The saved table has none."""
    return values + 0


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("nested", [False, True])
def test_four_bit_weights_have_the_values_of_dequantize_4bit(kind, dtype, nested):
    from bitsandbytes import functional

    cases = [((33, 35), torch.uint8), ((192, 320), torch.float32), ((8, 4, 64), torch.bfloat16)]
    for (shape, storage), block in itertools.product(cases, [64, 256, 4096]):
        codes, state = functional.quantize_4bit(
            torch.randn(shape).to(dtype),
            blocksize=block,
            compress_statistics=nested,
            quant_type=kind,
            quant_storage=storage,
        )
        saved = {"fc.weight": codes} | in_layer(state.as_dict(packed=True), "fc.weight")
        assert_same(*map(unsigned_zeros, (decoded(saved), functional.dequantize_4bit(codes, state))))


def test_int8_weights_have_the_values_of_int8_vectorwise_dequant():
    from bitsandbytes import functional

    codes, scales, _ = functional.int8_vectorwise_quant(torch.randn(37, 301).half())
    values = decoded({"fc.weight": codes, "fc.SCB": scales})
    assert_same(values, functional.int8_vectorwise_dequant(codes, scales))


@pytest.mark.parametrize("exponents", [None, torch.uint8, torch.float8_e8m0fnu])
@pytest.mark.parametrize(("shape", "tile"), [((384, 256), (128, 128)), ((3, 8, 64), (1, 1, 32))])
def test_float8_weights_have_the_values_that_transformers_loads(shape, tile, exponents):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    saved, _ = float8(shape, tile, exponents=exponents)
    assert_same(decoded(in_layer(saved)), Fp8Dequantize(None)._dequantize_one(*saved.values(), torch.float32))


def test_bitsandbytes_moments_have_the_values_of_dequantize_blockwise():
    import bitsandbytes as bnb

    weight = torch.nn.Parameter(torch.randn(67, 71))
    weight.grad = torch.randn(67, 71)
    optimizer = bnb.optim.AdamW8bit([weight])
    optimizer.step()
    state = optimizer.state[weight]
    values = decoded(optimizer.state_dict(), "state/0/__bnb_optimizer_quant_state__/state2")
    rule = {"absmax": state["absmax2"], "code": state["qmap2"], "blocksize": 256}
    assert_same(values, bnb.functional.dequantize_blockwise(state["state2"], **rule))


@pytest.mark.parametrize("block", [64, 2048])
@pytest.mark.parametrize("name", ["AdamW8bit", "AdamW4bit", "AdamWFp8"])
def test_torchao_moments_have_the_values_of_their_dequantize(name, block):
    from torchao import optim

    moment = getattr(optim, name)._subclass_zeros(torch.empty(3, 32, 64), True, block)
    moment.copy_(torch.randn(3, 32, 64))
    assert_same(decoded({"exp_avg": moment}, "exp_avg"), moment.dequantize())


@pytest.mark.parametrize("options", [{"load_in_4bit": True}, {"load_in_8bit": True}], ids=["fp4", "int8"])
def test_a_quantized_model_is_copied_for_itself_and_cast_for_its_base(options):
    from transformers import BitsAndBytesConfig, LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 31, "hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    base = LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=1))
    base.save_pretrained("base")
    config = BitsAndBytesConfig(**options)
    model = LlamaForCausalLM.from_pretrained("base", quantization_config=config, device_map="cpu")
    model.save_pretrained("quantized")
    explorer.export("quantized", "copy/", max_shard_size=3000)
    copied = LlamaForCausalLM.from_pretrained("copy", device_map="cpu")
    assert_same(copied.state_dict(), model.state_dict())

    explorer.export("quantized", "plain.pth", dtype="float32")
    base.load_state_dict(torch.load("plain.pth"), strict=True)
    theirs = model.dequantize(torch.float32).state_dict()
    assert_same(dict(base.state_dict()), {key: unsigned_zeros(value) for key, value in theirs.items()})
