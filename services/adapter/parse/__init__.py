"""What a result holds: its format, and the tables in its JSON."""
