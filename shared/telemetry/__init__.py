"""Logs, metrics and OpenTelemetry traces."""
