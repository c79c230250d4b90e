# Fewer is More (Ge et al. 2018), both phases, on the schedule of its section 4.1. Untrained.
_base_ = ['_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    type='WeakDetector',
    backbone=dict(type='VGG16Trunk', pretrained=True),
    tag_head=dict(type='SubImageTagHead', num_classes=20),
    roi_head=dict(
        type='AdaptiveFCRoIHead',
        in_channels=512,
        num_classes=20,
        pretrained=True,
        loss=dict(type='PartialAggregationLoss', top=0.2, bottom=0.2, alpha=0.5),
    ),
    postprocessor=dict(type='RegionNMS', iou_thr=0.3),
)
find_unused_parameters = True  # Each phase trains one head.

proposals = dict(type='GenerateProposals', method='edge_boxes', max_boxes=2000)
train_pipeline = [
    dict(type='LoadImageFromFile'),
    proposals,
    dict(type='RandomFlip', prob=0.5),
    dict(type='NcutSubImages', m=5, size=224),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    proposals,
    dict(type='NcutSubImages', m=[1, 5, 10], size=224),
    dict(type='PackTagInputs'),
]
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=80, val_interval=40)
custom_hooks = [
    dict(
        type='StageHook',
        stages=[dict(begin=0, heads=['tag_head']), dict(begin=40, heads=['roi_head'])],
    )
]
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys=dict(roi_head=dict(lr_mult=10))),
)
auto_scale_lr = dict(enable=False, base_batch_size=8)
# A tenth every ten epochs. Phase 2 starts again from 1e-4, and its head from ten times that.
param_scheduler = [
    dict(type='MultiStepLR', milestones=[10, 20, 30, 50, 60, 70], gamma=0.1),
    dict(type='MultiStepLR', milestones=[40], gamma=10),
]
