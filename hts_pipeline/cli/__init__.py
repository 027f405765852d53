"""The `hts` command: one thin module per subcommand."""
