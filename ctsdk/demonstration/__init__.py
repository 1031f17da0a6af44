"""Both jobs on bundled inputs."""
