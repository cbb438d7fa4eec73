"""The system's reasons for a failed read or write, which Python gives in English only."""

import errno

from explorer.core.messages import tr


def cause_of(error: OSError) -> str:
    usual = {
        errno.EACCES: tr("Permission denied"),
        errno.EPERM: tr("Operation not permitted"),
        errno.ENOENT: tr("No such file or directory"),
        errno.EEXIST: tr("File exists"),
        errno.EISDIR: tr("Is a directory"),
        errno.ENOTDIR: tr("Not a directory"),
        errno.ENOSPC: tr("No space left on device"),
        errno.EROFS: tr("Read-only file system"),
        errno.EFBIG: tr("File too large"),
        errno.ENAMETOOLONG: tr("File name too long"),
        errno.ELOOP: tr("Too many levels of symbolic links"),
        errno.EMFILE: tr("Too many open files"),
        errno.EIO: tr("Input/output error"),
    }
    # Windows has reasons of its own, and gives them in the user's language.
    if error.errno in usual and not getattr(error, "winerror", None):
        return usual[error.errno]
    return error.strerror or str(error)
