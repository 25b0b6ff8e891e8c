"""Joins the calls that arrive together, and decides how long they wait."""
