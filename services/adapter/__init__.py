"""The adapter turns a raw result into an outcome that fits the budget, and never calls a tool."""
