"""The specs of the files that hold other checkpoints. Each reader adds what it finds to the title."""

from explorer.core.messages import tr
from explorer.core.speed import Lazy
from explorer.formats.spec import FormatSpec
from explorer.formats.zip.archive import SIGNATURE
from explorer.formats.zip.inflate import GZIP_SIGNATURE, ZLIB_SIGNATURES

_TAR_SIGNATURE, _TAR_SIGNATURE_OFFSET = b"ustar", 257

# Its reader first asks the formats that are zip archives themselves.
ZIP = FormatSpec(
    name="zip",
    title="Zip",
    suffixes=(".zip",),
    is_general_purpose=True,
    sniff=lambda head: head.startswith(SIGNATURE),
    read=Lazy("explorer.formats.containers.zipped:read_zip"),
)
TAR = FormatSpec(
    name="tar",
    title="Tar",
    suffixes=(".nemo",),
    is_general_purpose=True,
    sniff=lambda head: head.startswith(_TAR_SIGNATURE, _TAR_SIGNATURE_OFFSET),
    read=Lazy("explorer.formats.containers.tarred:read_tar"),
)
GZIP = FormatSpec(
    name="gzip",
    title="gzip",
    suffixes=(".gz", ".tgz"),
    is_general_purpose=True,
    sniff=lambda head: head.startswith(GZIP_SIGNATURE),
    read=Lazy("explorer.formats.containers.compressed:read_gzip"),
)
ZLIB = FormatSpec(
    name="zlib",
    title="zlib",
    sniff=lambda head: head.startswith(ZLIB_SIGNATURES),
    read=Lazy("explorer.formats.containers.compressed:read_zlib"),
)
# Any file becomes one if another follows it.
SEQUENCE = FormatSpec(name="sequence", title=tr("Saves in a row"))
