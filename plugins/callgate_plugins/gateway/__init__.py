"""`callgate serve`: the engine as a service between agents and their backends."""
