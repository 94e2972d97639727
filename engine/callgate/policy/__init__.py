"""Policy files, read into a frozen model."""
