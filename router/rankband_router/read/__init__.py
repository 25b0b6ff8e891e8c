"""The calls that read ranks and pages."""
