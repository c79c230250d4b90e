# Figure 2 of Fewer is More: the top and the bottom 30% are aggregated.
_base_ = ['../fewer_is_more_vgg16_voc_frozen.py']

model = dict(roi_head=dict(loss=dict(top=0.3, bottom=0.3)))
