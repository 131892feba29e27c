"""Where a call may go, and with which arguments and credentials."""
