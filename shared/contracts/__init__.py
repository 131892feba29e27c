"""What crosses a process boundary: tasks, outcomes, capabilities and messages. Models only, with no I/O."""
