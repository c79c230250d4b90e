# The scoring of SFCM's section 3.2, without our additions. Test sfcm_dinov2s_voc's checkpoint.
_base_ = ['../sfcm_dinov2s_voc.py']

model = dict(postprocessor=dict(scoring='roi_pool', per_region=False, vote_iou=None, mask_thr=0.2))
