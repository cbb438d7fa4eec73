"""MOVED."""

from explorer.formats.folders.folder import DISTRIBUTED_INDEX as DISTRIBUTED_INDEX  # MOVED
from explorer.formats.folders.folder_layouts import is_one_checkpoint as is_one_checkpoint  # MOVED
from explorer.formats.folders.trainer_files import OPTIMIZER_FILES as OPTIMIZER_FILES  # MOVED
from explorer.formats.folders.trainer_files import TRAINER_PARTS as TRAINER_PARTS  # MOVED
from explorer.formats.folders.trainer_files import trainer_parts as trainer_parts  # MOVED
from explorer.formats.json_files import open_json as open_json  # MOVED
from explorer.formats.opening import open_checkpoint as open_checkpoint  # MOVED
from explorer.formats.opening import open_part as open_part  # MOVED
from explorer.formats.opening import require_whole as require_whole  # MOVED
