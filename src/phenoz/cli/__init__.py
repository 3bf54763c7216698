"""The ``phenoz`` command."""

from phenoz.cli.commands import main

__all__ = ["main"]
