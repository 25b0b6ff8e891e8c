"""The feed of events: how it is stored, what enters it, and its readers."""
