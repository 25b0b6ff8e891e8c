"""The calls of admins."""
