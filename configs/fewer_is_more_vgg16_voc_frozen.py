# Fewer is More for two CPU cores: no phase 1, one narrow head for every m, and sub-images that
# share the cached features of the frozen SFCM config.
_base_ = ['fewer_is_more_vgg16_voc_phase2.py']

model = dict(
    freeze_backbone=True,
    roi_head=dict(fc_out_channels=256, pretrained=False, dropout=0, num_samples=32),
    postprocessor=dict(vote_iou=0.4, score_thr=1e-6),
)

load = [
    dict(type='LoadImageFromFile'),
    _base_.proposals,
    dict(type='ResizeToGrid', long_side=320, stride=16),
]
train_pipeline = [
    *load,
    dict(type='NcutSubImages', m=5, size=None),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
test_pipeline = [
    *load,
    dict(type='NcutSubImages', m=[1, 5, 10], size=None, drop=0),  # The filter drops the best boxes.
    dict(type='PackTagInputs'),
]
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=6)
optim_wrapper = dict(
    _delete_=True,
    optimizer=dict(type='AdamW', lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={'fc6.weight': dict(lr_mult=0.3)}),
)
auto_scale_lr = dict(base_batch_size=4)
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0, convert_to_iter_based=True)]
