# The scoring of SFCM's section 3.2, without our additions. Test sfcm_vgg16_voc's checkpoint.
_base_ = ['../sfcm_vgg16_voc.py']

model = dict(postprocessor=dict(scoring='roi_pool', per_region=False, vote_iou=None))
