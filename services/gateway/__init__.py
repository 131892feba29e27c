"""The gateway carries all traffic with tools (outbound) and callers (inbound)."""

SERVICE = "gateway"
