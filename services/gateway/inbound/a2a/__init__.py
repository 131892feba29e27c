"""The mesh as an A2A agent."""
