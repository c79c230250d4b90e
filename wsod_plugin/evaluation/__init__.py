"""Metrics for mmengine's runner, and the scoring functions that they share with the command."""

from .localization import CorLocMetric, SingleLabelMetric
from .server_files import VOCResultFiles
from .tags import TagMetric

__all__ = ['CorLocMetric', 'SingleLabelMetric', 'TagMetric', 'VOCResultFiles']
