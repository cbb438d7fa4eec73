"""The spec of a DeepSpeed checkpoint. Its reader adds the stage and the ranks to the title."""

from explorer.formats.folders.trainer_files import DEEPSPEED_LATEST
from explorer.formats.spec import FormatSpec

# The file of a run's folder that names its last save.
LATEST = DEEPSPEED_LATEST

DEEPSPEED = FormatSpec(name="deepspeed", title="DeepSpeed", framework="torch", trainer="DeepSpeed")
# The name under which a gathered save shows its config.
SETTINGS = "(ds_config).json"
