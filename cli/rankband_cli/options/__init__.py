"""What commands take, and how it is parsed."""
