"""What stops a gateway from starting."""


class BackendError(Exception):
    """A backend cannot be used. The message names the cause, and holds no secret."""
