"""Backbones. Any backbone in mmdet's registry works too: its last output is used."""

from .classic import AlexNetTrunk, GoogLeNetTrunk, VGG16Trunk
from .timm_trunk import TimmTrunk

__all__ = ['AlexNetTrunk', 'GoogLeNetTrunk', 'TimmTrunk', 'VGG16Trunk']
