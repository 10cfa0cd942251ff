"""The `lemas` command: one thin module for each subcommand."""
