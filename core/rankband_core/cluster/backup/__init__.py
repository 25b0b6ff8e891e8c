"""Backups: a copy of a store as of one moment, taken while it is in use, and its restore."""
