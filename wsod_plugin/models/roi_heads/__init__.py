"""Heads that score boxes: a detector's ``roi_head``."""

from .adaptive_fc_head import AdaptiveFC, AdaptiveFCRoIHead
from .base_instance_head import BaseInstanceHead
from .extractors import CellExtractor, ContrastExtractor, RoIPoolExtractor
from .refine_head import RefineRoIHead
from .two_stream_head import TwoStreamRoIHead

__all__ = [
    'AdaptiveFC',
    'AdaptiveFCRoIHead',
    'BaseInstanceHead',
    'CellExtractor',
    'ContrastExtractor',
    'RefineRoIHead',
    'RoIPoolExtractor',
    'TwoStreamRoIHead',
]
