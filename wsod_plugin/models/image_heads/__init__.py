"""Heads that predict an image's tags: a detector's ``tag_head`` and ``map_head``."""

from .base_image_head import BaseImageHead
from .glp_head import GLPHead
from .patch_head import PatchHead
from .sub_image_head import SubImageTagHead

__all__ = ['BaseImageHead', 'GLPHead', 'PatchHead', 'SubImageTagHead']
