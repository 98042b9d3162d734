"""The one owner of the guard's state in a process: settings, patches, errors, threads and exit."""
