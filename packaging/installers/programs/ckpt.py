"""An installer's `ckpt`."""

import sys

import bundled

bundled.settle_in()
if sys.platform == "win32" and sys.argv[1:2] == ["--setup-step"]:
    from setup_steps import main
else:
    from explorer.cli.launch import main
main()
