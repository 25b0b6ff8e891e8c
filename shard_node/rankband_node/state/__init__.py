"""What a slot holds in memory, and how a journal entry changes it. No I/O."""
