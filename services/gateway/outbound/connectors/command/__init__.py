"""Running command-line tools."""
