"""The router turns a task into a call or an explicit refusal, and never calls a tool."""
