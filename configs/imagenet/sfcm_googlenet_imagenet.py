# SFCM's Table 1, on another backbone. Untrained.
_base_ = ['sfcm_vgg16_imagenet.py']

model = dict(
    data_preprocessor=dict(mean=[127.5] * 3, std=[127.5] * 3),
    backbone=dict(_delete_=True, type='GoogLeNetTrunk', pretrained=False),
    map_head=dict(in_channels=1024, kernel_size=7),
)
