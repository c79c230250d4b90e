"""Weakly supervised object detection for MMDetection. Importing it registers every component."""

import sys
from pathlib import Path

from .registration import register_all_modules
from .utils.shipped import config_path

__version__ = '0.2.0'
__all__ = ['config_path', 'register_all_modules']


def _is_command_process() -> bool:
    """Return whether this process was started as ``wsod`` or ``python -m wsod_plugin``."""
    program = Path(sys.argv[0]).name if sys.argv else ''
    return program in ('wsod', 'wsod.exe') or sys.orig_argv[1:3] == ['-m', __name__]


# Importing torch and mmdet takes seconds, so the command registers only for jobs that need them.
if not _is_command_process():
    register_all_modules()
