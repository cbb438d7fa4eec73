"""An installer's `checkpoint-explorer`."""

import bundled

from explorer.gui.launch import main

bundled.settle_in()
main()
