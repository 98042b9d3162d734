"""One module or package for each library that the guard patches."""
