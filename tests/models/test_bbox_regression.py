from helpers import box_lists
from hypothesis import given
from torch.testing import assert_close

from wsod_plugin.models.task_modules.bbox_regression import BBoxRegression


@given(box_lists())
def test_encode_matches_the_mmdet_coder(rois):
    regression, bboxes = BBoxRegression(), rois.flip(0)
    assert_close(regression.encode(rois, bboxes), regression.coder.encode(rois, bboxes))
