"""``python -m skpas``."""

import sys

from skpas.cli import run_process

if __name__ == "__main__":
    sys.exit(run_process())
