"""Which program a server belongs to. All Python programs have one executable, so the core cannot tell by itself."""

from __future__ import annotations

import contextlib
import os
import sys
from types import FrameType


def application_of(creator: FrameType) -> str:
    """The file that makes a server, and the module that had it do so. Each worker of a host gets the same."""
    module: FrameType | None = creator
    while module is not None and module.f_code.co_name != "<module>":
        module = module.f_back
    names = dict.fromkeys(frame.f_code.co_filename for frame in (creator, module) if frame is not None)
    parts = [name for name in names if not name.startswith("<")]
    # The working directory may have been removed.
    with contextlib.suppress(OSError):
        # Code with no file, as under `python -c`, is known by its command line.
        parts = [os.path.abspath(name) for name in parts] or [os.getcwd(), *sys.orig_argv]
    return "\n".join(parts).encode(errors="backslashreplace").decode()
