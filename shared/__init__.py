"""What the services have in common: messages, topics, the bus, the ledger, settings and text ranking."""
