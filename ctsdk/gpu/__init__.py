"""What projectors on a GPU library share."""
