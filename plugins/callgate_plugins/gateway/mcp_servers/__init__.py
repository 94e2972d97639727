"""MCP servers as backends."""
