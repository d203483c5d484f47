"""The `wiremark` command."""
