"""The subcommands of `clmlc`. Each has `add_arguments(parser)` and `run(arguments)`.

One that writes more than the file after -o lists what it may replace in `files_written(arguments)`.
"""
