"""Puts the roles into processes."""
