"""The stateless chain: all that can be judged from one call alone."""
