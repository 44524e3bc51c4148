"""The package's logger."""

import logging
import sys

logger = logging.getLogger("ferrule")
_audit = logging.getLogger("ferrule.audit")
# Its lines come only when they have been asked for, so the root logger's level must not hide them.
_audit.setLevel(_audit.level or logging.INFO)

LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "notice": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
    "alert": logging.CRITICAL,
    "emergency": logging.CRITICAL,
}


def log_from_core(level: str, text: str) -> None:
    if level != "notice":
        logger.log(LEVELS[level], "%s", text)
    elif _audit.hasHandlers():
        _audit.info("%s", text)
    else:
        # Logging's last resort takes only warnings.
        print(f"{text}\n", end="", file=sys.stderr, flush=True)
