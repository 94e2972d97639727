"""Policy tests: their files, a runner on a stopped clock, and coverage."""
