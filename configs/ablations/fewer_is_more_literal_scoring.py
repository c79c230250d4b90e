# Each box scores its own sigmoid, without priors or voting. Test fewer_is_more_dinov2s_voc's
# checkpoint.
_base_ = ['../fewer_is_more_dinov2s_voc.py']

model = dict(
    roi_head=dict(scoring='sigmoid', rank_power=0, area_power=0, heatmap_scorer=None),
    postprocessor=dict(vote_iou=None, nested_score_factor=1, relative_score_power=0),
)
