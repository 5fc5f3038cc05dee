"""The installed app's last script."""

import os

from desktop.__main__ import main

# Qt knows its folder without these, and a file manager that we start would load our plugins.
for name in ("QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
    os.environ.pop(name, None)

main()
