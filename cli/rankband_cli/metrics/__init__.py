"""A process's Prometheus metrics. No label names a player, a board or a ladder."""
