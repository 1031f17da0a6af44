"""What every step needs and what knows nothing of CT: errors, paths, tables, memory, threads and filters."""
