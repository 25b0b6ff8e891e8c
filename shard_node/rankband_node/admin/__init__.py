"""What admins ask of a home: to void, erase, inspect, list and verify. No write or read of a game comes this way."""
