"""What a result holds: its format, its tables, its lines, and the numbers and dates in it."""
