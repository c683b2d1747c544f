"""What `rlkit plugins new` writes. It fills in text, and so imports no torch."""
