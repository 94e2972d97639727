"""What several plugins share. Nothing here needs an extra."""
