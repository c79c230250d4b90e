"""``python -m wsod_plugin`` is the ``wsod`` command."""

from .cli import main

main()
