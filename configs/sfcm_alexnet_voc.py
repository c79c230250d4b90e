# SFCM on AlexNet. Untrained.
_base_ = ['sfcm_vgg16_voc.py']

model = dict(
    backbone=dict(_delete_=True, type='AlexNetTrunk'),
    map_head=dict(in_channels=256, kernel_size=13),
)
