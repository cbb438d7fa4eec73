"""Models of transformers that fuse what another keeps apart give the same outputs after a fit."""

import pytest
import torch

import explorer

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

TOKENS = torch.tensor([[3, 4, 5, 6]])
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


def saved(name, folder, **settings):
    import transformers

    kind = getattr(transformers, name)
    config = kind.config_class(vocab_size=19, pad_token_id=0, initializer_range=0.5, **SIZES, **settings)
    model = kind(config).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("order", [1, -1])
def test_llama_and_phi3_become_each_other_by_their_folders_alone(order):
    import transformers

    settings = {"num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    ours, theirs = ("LlamaForCausalLM", "Phi3ForCausalLM")[::order]
    trained, wanted = saved(ours, "a", **settings), type(saved(theirs, "b", **settings))
    explorer.export("a", "out/", like="b")
    fitted, report = transformers.AutoModelForCausalLM.from_pretrained("out", output_loading_info=True)
    assert (type(fitted), any(report.values())) == (wanted, False)
    torch.testing.assert_close(fitted(TOKENS).logits, trained(TOKENS).logits, rtol=1e-4, atol=1e-4)


def test_gpt_neox_is_split_as_it_splits_itself():
    model = saved("GPTNeoXForCausalLM", "a")
    weights = model.state_dict()
    like = {key: one for key, one in weights.items() if "query_key_value" not in key}
    for key in weights.keys() - like.keys():
        like |= {key.replace("query_key_value", f"{name}_proj"): weights[key][:32].clone() for name in "qkv"}
    torch.save(like, "like.pth")
    explorer.export("a", "out.pth", like="like.pth")
    out, x = torch.load("out.pth"), torch.randn(32)
    keys = model.gpt_neox.layers[1].attention.query_key_value(x).view(4, -1).chunk(3, -1)[1]
    layer = "gpt_neox.layers.1.attention.k_proj"
    torch.testing.assert_close(out[f"{layer}.weight"] @ x + out[f"{layer}.bias"], keys.flatten())
