"""What boards, keys, periods and stored values are. Nothing here does I/O."""
