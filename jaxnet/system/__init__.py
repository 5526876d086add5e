"""The process's limits on memory and cores, its threads, and its handling of Ctrl-C."""
