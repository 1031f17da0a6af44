"""What GPU projectors share."""
