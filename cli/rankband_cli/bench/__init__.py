"""`rankband bench`: a load on a scratch board, and what became of it."""
