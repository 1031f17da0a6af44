"""Training examples: relatives of a few scanned patients, with diseases, and their films."""
