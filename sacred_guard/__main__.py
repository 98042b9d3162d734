import sys

from .runtime.imports import OwnImports

# `python -m` puts the working folder first on the path, where it could shadow a library.
with OwnImports():
    from .cli import main

    sys.exit(main())
