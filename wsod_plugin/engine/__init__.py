"""The runner and its hooks."""

from .. import compat  # noqa: F401  (mmdet.datasets needs it.)
from . import hooks
from .runner import WSODRunner

__all__ = ['WSODRunner', 'hooks']
