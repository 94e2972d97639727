"""Everything that connects callgate to another system. Each module needs its own extra."""
