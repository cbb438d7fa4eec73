"""What every program of an installer does first."""

import os
import sys

# A bundled OpenSSL knows only where the system that it was built on keeps these.
_CERTIFICATES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def settle_in() -> None:
    sys.frozen = True
    _keep_our_libraries_from_children()
    # Another Qt's plugins, such as those of a conda environment, would not load into ours.
    if sys.platform != "darwin":
        for name in ("QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH"):
            os.environ.pop(name, None)
    if sys.platform != "win32" and (found := next(filter(os.path.isfile, _CERTIFICATES), None)):
        os.environ.setdefault("SSL_CERT_FILE", found)


def _keep_our_libraries_from_children() -> None:
    """Verify's Python and the file manager must load their own."""
    if sys.platform == "linux":
        # This process has read the setting already.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if "LD_LIBRARY_PATH_ORIG" in os.environ:
            os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")
    elif sys.platform == "win32":
        import ctypes

        os.add_dll_directory(sys._MEIPASS)
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    # Otherwise a ckpt started from there would take its libraries' folder as set up.
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
