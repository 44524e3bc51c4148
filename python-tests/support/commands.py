"""The two builds of the `ferrule` command."""

import sys
from pathlib import Path

from support import ROOT, need

BUILDS = ["native", "python"]


def ferrule(build):
    """The path of that build's command."""
    path = ROOT / "target/debug/ferrule" if build == "native" else Path(sys.executable).with_name("ferrule")
    need(path.exists(), f"the {build} ferrule command (run make test)")
    return str(path)
