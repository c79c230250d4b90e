# SFCM on GoogLeNet (the paper's Table 2). Untrained.
_base_ = ['sfcm_vgg16_voc.py']

model = dict(
    backbone=dict(_delete_=True, type='GoogLeNetTrunk'),
    map_head=dict(in_channels=1024, kernel_size=7),
)
