"""Layer names that well-known architectures and common habit give one meaning only."""

# GPT-2 stores these as (in, out), though nanoGPT and others use the same names for ordinary Linears.
CONV1D = frozenset({"c_attn", "q_attn", "c_proj", "c_fc"})


def _ending(*patterns: str) -> str:
    """Left for `re` to compile at first use, since most exports convert nothing."""
    return rf"(?i)(?:^|\.)(?:{'|'.join(patterns)})$"


EMBEDDING = _ending(
    r"wte|wpe|shared|relative_attention_bias|emb_luts\.\d+",
    r"emb(ed(ding)?)?s?|embed_(tokens|positions|in)",
    r"(word|tok|token|token_type|type|segment|pos|position|positional|vocab|char|item|user|query|row|col|rel)"
    r"_?emb(ed(ding)?)?s?(_table)?",
)
LINEAR = _ending(
    r"(fc|linear|dense)(_?\d+|_\w+)?(\.\d+)?",
    r"(\w+_)?(proj|projection|projector|linear|fc)(_?\d+|_in|_out)?",
    r"lm_head|head|classifier(\.\d+)?|score|output|out|embed_out|(predictions|lm_head)\.decoder",
    r"qkv|wqkv|query_key_value|to_(q|k|v|qkv|kv|out|logits)(\.\d+)?|c_attn|c_fc|reduction|router|(mlp|moe)\.gate",
    r"\w*(attn|attention)(\.self)?\.(w?[qkvo]|query|key|value)",
    r"(DenseReluDense|feed_forward|mlp|ffn|experts\.\d+)\.(w[123io]|wi_\d)",
    r"lora_(A|B|down|up)(\.\w+)?",
)
# Too common to go by where a wrong guess would load without complaint.
VAGUE = _ending(
    r"emb(ed(ding)?)?s?|\w+_emb(ed)?|shared|(type|segment|item|user|query|row|col|rel)_?embeddings?",
    r"fc|(?<!attn\.)(?<!attention\.)proj|head|output|out|classifier|score",
)
# In a language model, these take vectors as wide as the embedding's.
READS_EMBEDDING = _ending(r"lm_head|mlp\.gate_proj")
NORM = _ending(r"\w*norm\w*(\.\d+)?", r"(\w+_)?(ln|gn|rms)(_?\d+|_\w+)?")
INSTANCE_NORM = _ending(r"\w*inst(ance)?_?norm\w*(\.\d+)?", r"inorm\d*", r"in_?\d*")
BATCH_NORM = _ending(r"\w*(bn|batch_?norm)\w*")
PRELU = _ending(r"\w*p?relu\w*", r"act(ivation)?(_?\d+|_fn)?")
CONVOLUTION = "(?i)conv"
BILINEAR = _ending(r"\w*bilin(ear)?\w*")
