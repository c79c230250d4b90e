"""Components without trained weights, which the heads and the detector delegate to."""

from .fusion import SSFCMFusion
from .nms import RegionNMS
from .pseudo_labelers import BasePseudoLabeler, ConnectedRegionLabeler, SegmenterLabeler
from .segmenter import SAM2Segmenter

__all__ = [
    'BasePseudoLabeler',
    'ConnectedRegionLabeler',
    'RegionNMS',
    'SAM2Segmenter',
    'SSFCMFusion',
    'SegmenterLabeler',
]
