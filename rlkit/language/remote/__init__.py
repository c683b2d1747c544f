"""Language models behind a server, reached through the official clients."""
