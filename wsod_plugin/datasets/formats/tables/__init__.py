"""Tables of image names and tags: CSV, TSV, text lists, xlsx, and JSON records."""

from .reader import FORMAT_NAME, find_candidates
from .sheets import TABLE_SUFFIXES

__all__ = ['FORMAT_NAME', 'TABLE_SUFFIXES', 'find_candidates']
