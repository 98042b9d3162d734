"""One module or package for each library. Each one lists what it knows in `LIBRARIES`.

They are all imported at start-up, so they leave slow imports until their patch is called.
A module whose name begins with an underscore is a tool that they share.
"""

import importlib
import pkgutil

from ..runtime import libraries

for _found in pkgutil.iter_modules(__path__):
    if not _found.name.startswith("_"):
        for _library in importlib.import_module(f".{_found.name}", __name__).LIBRARIES:
            libraries.declare(_library)
