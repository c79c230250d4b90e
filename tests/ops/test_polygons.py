import numpy as np
import pytest
from shapely import Polygon

from wsod_plugin.ops.polygons import mask_to_polygons


def test_polygons_are_in_image_pixels_and_largest_first():
    mask = np.zeros((20, 20), bool)
    mask[1:3, 1:3] = mask[5:15, 8:18] = True
    large, small = map(Polygon, mask_to_polygons(mask, height=200, width=400))
    assert large.bounds == pytest.approx((160, 50, 360, 150), abs=3)
    assert small.area < 0.05 * large.area
    assert mask_to_polygons(~np.ones((4, 4), bool), 10, 10) == []
