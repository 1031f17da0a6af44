"""From a part to the views that show its defects best."""
