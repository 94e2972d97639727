"""Where admission meets I/O, threads and event loops."""
