"""`python -m ferrule`."""

import sys

from ferrule._cli import main

if __name__ == "__main__":
    sys.exit(main())
