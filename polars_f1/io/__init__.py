"""Reading and counting files, for `count_files` and the command."""
