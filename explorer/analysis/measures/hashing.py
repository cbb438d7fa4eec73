"""SHA-256 of tensors' elements, in C order and little-endian."""

from collections.abc import Sequence
from functools import partial

from explorer.core.progress import Progress
from explorer.core.tensor import Tensor


def hashes(tensors: Sequence[Tensor], progress: Progress) -> list[str]:
    # Imported here so that a plain listing does not wait for them.
    import hashlib

    from explorer.analysis.scan import executor

    def digest(tensor: Tensor) -> str:
        running = hashlib.sha256()
        for chunk in tensor.chunks():
            running.update(chunk)
            progress.check()
        return running.hexdigest()

    return list(
        executor.run((executor.Task(tensor.nbytes, partial(digest, tensor)) for tensor in tensors), progress)
    )
