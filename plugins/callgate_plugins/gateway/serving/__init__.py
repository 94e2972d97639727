"""The process: starting, reloading and stopping."""
