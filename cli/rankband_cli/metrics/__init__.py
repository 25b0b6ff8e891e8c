"""A process's Prometheus metrics. docs/monitoring.md lists them. No label names a player, a board or a ladder."""
