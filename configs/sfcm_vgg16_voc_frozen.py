# SFCM with a frozen backbone, which runs once per image. The head trains on cached features.
_base_ = ['sfcm_vgg16_voc.py']

model = dict(freeze_backbone=True, map_head=dict(dropout=0.25))

train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='ResizeToGrid', long_side=320, stride=16),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
train_dataloader = dict(batch_sampler=None, dataset=dict(pipeline=train_pipeline))
train_cfg = dict(max_epochs=4)
optim_wrapper = dict(optimizer=dict(lr=4e-4))
