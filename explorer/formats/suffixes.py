"""The names that each format's files go by. Reading never depends on them. The first is the usual one."""

TORCH = (".pth", ".pt", ".ckpt", ".bin", ".tar", ".th", ".state")
PADDLE = (".pdparams", ".pdopt", ".pdtensor", ".pdstates")
SAFETENSORS = (".safetensors", ".sft")
OTHERS = (
    ".npz",
    ".npy",
    ".pkl",
    ".pdiparams",
    ".zip",
    ".pt2",
    ".joblib",
    ".nemo",
    ".gz",
    ".tgz",
    ".index.json",
)
