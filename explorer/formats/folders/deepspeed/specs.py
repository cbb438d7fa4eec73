"""The spec of a DeepSpeed checkpoint. Its reader adds the stage and the ranks to the title."""

from explorer.formats.spec import FormatSpec

# The file of a run's folder that names its last save.
LATEST = "latest"

DEEPSPEED = FormatSpec(name="deepspeed", title="DeepSpeed", framework="torch", trainer="DeepSpeed")
