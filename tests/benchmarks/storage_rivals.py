"""The rivals in storage.py: `python storage_rivals.py JOB SOURCE OUTPUT`. The first three only download."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

_CHUNK = 1 << 20


def readv(url, out):
    import paramiko

    parts, client = urlsplit(url), paramiko.SSHClient()
    client.load_system_host_keys()
    client.connect(parts.hostname, parts.port, parts.username, parts.password, look_for_keys=False)
    with client, client.open_sftp().open(parts.path) as file, Path(out).open("wb") as output:
        size = file.stat().st_size
        output.writelines(file.readv([(at, min(_CHUNK, size - at)) for at in range(0, size, _CHUNK)]))


def one_request(url, out):
    from urllib.request import urlopen

    with urlopen(url) as answer, Path(out).open("wb") as output:
        shutil.copyfileobj(answer, output, _CHUNK)


def s3fs_get(url, out):
    import s3fs

    s3fs.S3FileSystem().get_file(url, out)


def download_and_convert(url, out):
    import paddle
    import torch

    with tempfile.NamedTemporaryFile() as copy:
        one_request(url, copy.name)
        weights = torch.load(copy.name, mmap=True)
        paddle.save({key: value.t().contiguous().numpy() for key, value in weights.items()}, out)


def edit_and_discard(path, _):
    """It writes nothing, which favours it, and spares a second 10 GB."""
    import torch

    saved = torch.load(path, mmap=True)
    saved["optimizer"]["param_groups"][1]["lr"] *= 0.5
    with Path(os.devnull).open("wb") as nowhere:
        torch.save(saved, nowhere)


globals()[sys.argv[1]](*sys.argv[2:])
