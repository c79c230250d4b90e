"""Pseudo labelers, which turn an image's heatmaps and tags into training instances."""

from .base import BasePseudoLabeler
from .connected_regions import ConnectedRegionLabeler
from .segmenter_labeler import SegmenterLabeler

__all__ = ['BasePseudoLabeler', 'ConnectedRegionLabeler', 'SegmenterLabeler']
