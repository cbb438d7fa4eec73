"""The spec of a diffusers pipeline."""

from explorer.core.messages import tr
from explorer.formats.spec import FormatSpec

MODEL_INDEX = "model_index.json"

PIPELINE = FormatSpec(name="folder", title=tr("diffusers pipeline"), framework="torch")
