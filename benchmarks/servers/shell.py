"""The `run` tool in a Python process that holds BENCH_HEAP bytes."""

import os
import sys

from ferrule import shell_server

heap = b"x" * int(os.environ.get("BENCH_HEAP", 0))
shell_server(allow_all=True, no_sandbox="--no-sandbox" in sys.argv).run()
