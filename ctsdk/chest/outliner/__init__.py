"""A small network that tells what a picture shows, and outlines the lungs and the heart in a radiograph."""
