"""The registry owns the catalog: it validates, imports and embeds capabilities, and never runs a task."""
