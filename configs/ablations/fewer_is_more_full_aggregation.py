# Figure 2 of Fewer is More: every proposal is aggregated.
_base_ = ['../fewer_is_more_vgg16_voc_frozen.py']

model = dict(roi_head=dict(loss=dict(top=1, bottom=0)))
