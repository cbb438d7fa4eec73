"""The checkpoints that come with the program."""

from explorer.core.messages import tr
from explorer.core.resources import resource

SAMPLES = {
    resource("samples/epoch_2.pth"): tr("PyTorch, with three param groups"),
    resource("samples/epoch_1.pth"): tr("the same run one epoch earlier"),
    resource("samples/epoch_2.pdparams"): tr("its Paddle twin, with its .pdopt"),
}
