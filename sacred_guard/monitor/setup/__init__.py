"""Records how a run was set up: its arguments, code, packages, variables and machine."""
