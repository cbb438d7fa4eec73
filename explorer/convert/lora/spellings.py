"""Forms of a weight's name under which an adapter and a base agree, though they were saved differently."""

import re
from collections.abc import Iterable

from explorer.training.weights.wrappers import unwrapped

# Early checkpoints of BERT have the first two. torch's attention has the third for its own weight.
_LEAVES = {"gamma": "weight", "beta": "bias", "in_proj_weight": "weight"}
# transformers has moved these about between its versions, and saves some models under their old names.
_MOVABLE = r"(?<![^_])((text|language|(?<=tower_)vision)_)?model_"
# ViT and its kin are saved under the first names, and have the second in transformers 5.
_RENAMED = {
    "encoder_layer_": "layers_",
    "attention_output_dense_": "attention_o_proj_",
    "intermediate_dense_": "mlp_fc1_",
    "output_dense_": "mlp_fc2_",
    **{
        f"attention_{inner}_{role}_": f"attention_{role[0]}_proj_"
        for inner in ("attention", "self")
        for role in ("query", "key", "value")
    },
}
_USUAL_LAYERS_PER_BLOCK = 2
# diffusers' names in a U-Net, with those of Stable Diffusion's own code, which kohya uses for SDXL.
_IN_A_UNET = {
    "mid_block_resnets_0_": "middle_block_0_",
    "mid_block_attentions_0_": "middle_block_1_",
    "mid_block_resnets_1_": "middle_block_2_",
    "conv1_": "in_layers_2_",
    "conv2_": "out_layers_3_",
    "time_emb_proj_": "emb_layers_1_",
    "conv_shortcut_": "skip_connection_",
    "conv_in_": "input_blocks_0_0_",
    "conv_out_": "out_2_",
    "time_embedding_linear_1_": "time_embed_0_",
    "time_embedding_linear_2_": "time_embed_2_",
    "add_embedding_linear_1_": "label_emb_0_0_",
    "add_embedding_linear_2_": "label_emb_0_2_",
}
_OTHER_NAMES = _RENAMED | _IN_A_UNET
_OTHER_NAME = re.compile("|".join(_OTHER_NAMES))
_IN_A_BLOCK = r"(down|up)_blocks_(\d{1,3})_(?:(resnets|attentions)_(\d{1,3})|(?:down|up)samplers_0_conv)_"


def flat(name: str) -> str:
    """With underscores for dots, as kohya has it. That cannot be undone, so all names are compared so."""
    module, dot, leaf = unwrapped(name).rpartition(".")
    return f"{module}{dot}{_LEAVES.get(leaf, leaf)}".replace(".", "_")


def loose(name: str, layers_per_block: int = _USUAL_LAYERS_PER_BLOCK) -> str:
    def as_in_stable_diffusion(found: re.Match[str]) -> str:
        side, block, kind, layer = found.groups()
        number = int(block) * (layers_per_block + 1) + (int(layer) if kind else layers_per_block)
        if side == "down":
            return f"input_blocks_{number + 1}_" + (f"{int(kind == 'attentions')}_" if kind else "0_op_")
        return f"output_blocks_{number}_" + (f"{int(kind == 'attentions')}_" if kind else "conv_")

    name = re.sub(_MOVABLE, "", flat(name))
    # An upsampler's number depends on whether its block has attention.
    name = re.sub(r"(output_blocks_\d+_)[12]_conv_", r"\1conv_", name)
    name = re.sub(_IN_A_BLOCK, as_in_stable_diffusion, name)
    return _OTHER_NAME.sub(lambda found: _OTHER_NAMES[found[0]], name)


def layers_per_block_in(keys: Iterable[str]) -> int:
    found = (re.search(r"down_blocks\.0\.resnets\.(\d{1,3})\.", key) for key in keys)
    return max((int(one[1]) + 1 for one in found if one), default=_USUAL_LAYERS_PER_BLOCK)
