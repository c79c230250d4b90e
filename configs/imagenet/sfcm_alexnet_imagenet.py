# SFCM's Table 1, on another backbone. Untrained.
_base_ = ['sfcm_vgg16_imagenet.py']

model = dict(
    backbone=dict(_delete_=True, type='AlexNetTrunk', pretrained=False),
    map_head=dict(in_channels=256, kernel_size=13),
)
