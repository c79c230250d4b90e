"""Readers and writers of data formats. ``docs/data.md`` describes them. No module imports torch."""

from .coco import write_coco
from .detections import read_results, write_detections
from .recognition import FORMAT_NAMES, read_tags
from .voc import write_voc
from .yolo import write_yolo

__all__ = [
    'FORMAT_NAMES',
    'read_results',
    'read_tags',
    'write_coco',
    'write_detections',
    'write_voc',
    'write_yolo',
]
