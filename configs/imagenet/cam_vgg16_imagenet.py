# The CAM row of SFCM's Table 1. Untrained.
_base_ = ['sfcm_vgg16_imagenet.py']

model = dict(map_head=dict(kernel_size=None))
