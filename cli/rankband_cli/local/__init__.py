"""Runs Rankband and its servers on this machine."""
