"""The process's log: one line for each event, on standard error."""

import logging
from typing import Any

from callgate_plugins.common.text import printable


class Line(logging.Formatter):
    """Names an exception but leaves out its text, which may quote arguments or results."""

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage().strip()
        if record.exc_info and record.exc_info[0]:
            text += f" ({record.exc_info[0].__name__})"
        text = printable(text)
        return f"{self.formatTime(record)} callgate[{record.process}] {record.levelname.lower()}: {text}"


CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": Line}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "callgate.gateway": {"level": "INFO"},
        "mcp": {"level": "CRITICAL"},  # the SDK quotes the messages that it rejects
    },
}
