"""Region proposals: generated, cached, or read from other programs' files."""

from .edges import edge_boxes
from .search import opencv_selective_search, selective_search

__all__ = ['edge_boxes', 'opencv_selective_search', 'selective_search']
