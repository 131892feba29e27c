"""Running read-only SQL queries."""
