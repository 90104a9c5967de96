"""The ``skpas`` command."""

from skpas.cli.arguments import main, run_process

__all__ = ["main", "run_process"]
