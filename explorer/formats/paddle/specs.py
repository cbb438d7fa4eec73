"""The specs of Paddle's formats, and of the plain pickles that only their content tells from Paddle's."""

import re
from typing import Any

from explorer.core import tree
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.messages import tr
from explorer.core.speed import Lazy
from explorer.core.tensor import Tensor
from explorer.formats.pickles.opcodes import starts_pickle
from explorer.formats.spec import FormatSpec, Target

# The two halves of a checkpoint, and an inference model's weights.
WEIGHTS_SUFFIX = ".pdparams"
OPTIMIZER_SUFFIX = ".pdopt"
INFERENCE_SUFFIX = ".pdiparams"
# Whatever its name says, this has the raw weights. The .pdparams beside it then has their average.
RAW_SUFFIX = ".pdema"
METRICS_SUFFIX = ".pdstates"
# PaddleNLP saves the scheduler apart from the optimizer.
SCHEDULER_FILE = "scheduler.pdparams"
# The key under which a state_dict maps each weight's name to its internal one.
NAME_TABLE = "StructuredToParameterName@@"
# What an optimizer's dict holds beside its buffers.
PADDLE_SCHEDULER = "LR_Scheduler"
MASTER_WEIGHTS = "master_weights"
# An optimizer's sharded_state_dict has a master weight under the weight's key and this.
MASTER_ENDING = ".w_0"

# paddle.load runs whatever a pickle names, so it is given only files that name nothing but these.
_HARMLESS_NAMES = {
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy.ndarray",
    "numpy.dtype",
    "builtins.tuple",
    "collections.OrderedDict",
    "_codecs.encode",
}


def starts_tensor(head: bytes) -> bool:
    """A version, a count of LoD levels, and after those another version and a protobuf."""
    return re.match(rb"(?s)\0{16}[^\0].\0\0\x08|\0{4}[\x01-\x08]\0{7}[^\0]..\0{13}", head) is not None


def _can_hold(tensor: Tensor) -> bool:
    """Paddle would load uint16 as bfloat16, and fails on the wider unsigned types."""
    return tensor.dtype.name == "bfloat16" or tensor.dtype.numpy_code not in (None, "u2", "u4", "u8")


def _loader_for(written: Checkpoint) -> str | None:
    return "paddle" if written.names <= _HARMLESS_NAMES else None


def _has_only_numpy_types(root: Any) -> bool:
    return all(tensor.dtype.numpy_code for _, tensor in tree.index(root).tensors)


# PICKLE's reader finds it, and TORCH_PICKLE and JOBLIB too.
PADDLE = Target(
    name="paddle",
    title="Paddle",
    framework="paddle",
    suffixes=(WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX, RAW_SUFFIX, ".pdtensor", METRICS_SUFFIX),
    sure_suffixes=(WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX, RAW_SUFFIX),
    state_suffixes={WEIGHTS_SUFFIX: OPTIMIZER_SUFFIX},
    minor_suffixes=(".pdtensor", METRICS_SUFFIX),
    write=Lazy("explorer.formats.paddle.writer:write_paddle"),
    write_nested=Lazy("explorer.formats.paddle.writer:write_nested"),
    can_hold=_can_hold,
    holds_metadata="own",
    loader=_loader_for,
    loader_packages=("paddle",),
)
PICKLE = FormatSpec(
    name="pickle",
    title="Pickle",
    suffixes=(".pkl",),
    is_general_purpose=True,
    sniff=starts_pickle,
    read=Lazy("explorer.formats.paddle.pickled:read_pickle"),
    saved_as=PADDLE.name,
    write_nested=PADDLE.write_nested,
    can_nest=_has_only_numpy_types,
)
TORCH_PICKLE = FormatSpec(
    name="torch-pickle",
    title="Pickle",
    framework="torch",
    opens_as=Format(PICKLE.name, tr("Pickle of torch tensors"), "torch"),
    write_nested=Lazy("explorer.formats.pytorch.pickle_writer:write_torch_pickle"),
)
JOBLIB = FormatSpec(name="joblib", title="joblib", suffixes=(".joblib",), is_general_purpose=True)
PADDLE_INFERENCE = FormatSpec(
    name="paddle-inference",
    title=tr("Paddle inference"),
    framework="paddle",
    suffixes=(INFERENCE_SUFFIX,),
    sure_suffixes=(INFERENCE_SUFFIX,),
    is_general_purpose=True,
    sniff=starts_tensor,
    read=Lazy("explorer.formats.paddle.inference:read_parameters"),
)
PADDLE_TENSOR_FILES = FormatSpec(
    name="paddle-folder", title=tr("Paddle, a file per tensor"), framework="paddle"
)
