# Each box scores its own sigmoid, without priors or voting. Test the short config's checkpoint.
_base_ = ['../fewer_is_more_vgg16_voc_short.py']

model = dict(
    roi_head=dict(scoring='sigmoid', rank_power=0, heatmap_scorer=None),
    postprocessor=dict(vote_iou=None),
)
