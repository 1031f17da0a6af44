"""From a volume's grey values to its material, its voids and its surface."""
