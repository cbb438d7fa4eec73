"""safetensors: a JSON header, then the tensors back to back."""

from explorer.formats.safetensors.header import FORMAT_TAGS as FORMAT_TAGS  # MOVED
from explorer.formats.safetensors.header import METADATA_KEY as METADATA_KEY  # MOVED
from explorer.formats.safetensors.ranks import JOIN_PIECES as JOIN_PIECES  # MOVED
from explorer.formats.safetensors.ranks import holds_pieces as holds_pieces  # MOVED
