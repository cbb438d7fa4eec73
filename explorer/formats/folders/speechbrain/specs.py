"""The specs of SpeechBrain's folder, and of the file in which it counts epochs."""

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.formats.folders.trainer_files import SPEECHBRAIN_META
from explorer.formats.spec import Contents, FormatSpec, Target, Write

META = SPEECHBRAIN_META
PART_SUFFIX = ".ckpt"
# The counter's file is a bare number. This is its key in the tree.
EPOCH = "epoch"


def _write_counter(contents: Contents, write: Write) -> None:
    if list(contents.root) != [EPOCH] or type(contents.root[EPOCH]) is not int:
        raise Refused(tr("SpeechBrain's epoch counter holds one whole number, and nothing else."))
    write(str(contents.root[EPOCH]).encode())


SPEECHBRAIN = FormatSpec(
    name="folder", title=tr("SpeechBrain folder"), framework="torch", trainer="SpeechBrain"
)
EPOCH_COUNTER = Target(name="counter", title=tr("Epoch counter"), write=_write_counter, holds="other")
