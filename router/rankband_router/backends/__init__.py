"""What a router asks of homes, bands and the store."""
