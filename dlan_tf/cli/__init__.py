"""The `dlan` command. It parses, calls the library and prints."""
