"""Structured logs: a fixed event name with fields. They go through `logging`, so a host program decides where to."""

import json
import logging
import sys
from datetime import UTC, datetime
from functools import partialmethod
from typing import Any

_logger = logging.getLogger("agent_reach")


class _Log:
    """`log.info("event", name=value)`. The fields become attributes of the record."""

    def _write(self, level: int, event: str, /, *, exc_info: BaseException | bool | None = None, **fields: Any) -> None:
        _logger.log(level, event, exc_info=exc_info, extra=fields)

    debug = partialmethod(_write, logging.DEBUG)
    info = partialmethod(_write, logging.INFO)
    warning = partialmethod(_write, logging.WARNING)
    error = partialmethod(_write, logging.ERROR)
    exception = partialmethod(_write, logging.ERROR, exc_info=True)


log = _Log()

# The Kafka client logs every reconnection attempt. We report an outage once, where it stops our work.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=repr)


class _JsonLines(logging.Formatter):
    """Each task has a line, and structlog's chain of processors costs more than this does."""

    _STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "asctime"})

    def format(self, record: logging.LogRecord) -> str:
        line = {"event": record.getMessage(), "level": record.levelname.lower()}
        line |= {name: value for name, value in vars(record).items() if name not in self._STANDARD}
        line["timestamp"] = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="microseconds")[:-6] + "Z"
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return _ENCODER.encode(line)


def _readable_lines() -> logging.Formatter:
    import structlog

    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            structlog.processors.TimeStamper(fmt="iso"),
        ],
        processor=structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
    )


def configure_logs(level: str) -> None:
    """Log to stderr: readable lines on a terminal, JSON lines elsewhere."""
    handler = logging.StreamHandler()
    handler.setFormatter(_readable_lines() if sys.stderr.isatty() else _JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("agent_reach").setLevel(level.upper())
    logging.getLogger("aiokafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
