# WSDDN (Bilen and Vedaldi 2016), as the first stage of OICR runs it. Untrained.
_base_ = ['_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    type='WeakDetector',
    backbone=dict(type='VGG16Trunk', pretrained=True, dilated=True, frozen_blocks=2),
    roi_head=dict(type='TwoStreamRoIHead', num_classes=20, extractor=dict(type='RoIPoolExtractor')),
    postprocessor=dict(type='RegionNMS', iou_thr=0.4, score_thr=1e-5),
)

short_sides = [480, 576, 688, 864, 1200]
load = [
    dict(type='LoadImageFromFile'),
    dict(type='GenerateProposals', method='selective_search', max_boxes=2000, min_side=20),
]
resize = dict(type='ResizeToGrid', long_side=2000, stride=8)
train_pipeline = [
    *load,
    dict(resize, short_side=short_sides),
    dict(type='RandomFlip', prob=0.5),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
test_pipeline = [*load, dict(resize, short_side=688), dict(type='PackTagInputs')]
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

# Ten views, for tools/test.py --tta.
tta_pipeline = [
    *load,
    dict(
        type='TestTimeAug',
        transforms=[
            [dict(resize, short_side=side) for side in short_sides],
            [dict(type='RandomFlip', prob=0.0), dict(type='RandomFlip', prob=1.0)],
            [dict(type='PackTagInputs')],
        ],
    ),
]

# On trainval, this is OICR's 70,000 steps with the rate lowered at 40,000.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=28, val_interval=28)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2, bias_decay_mult=0),
)
auto_scale_lr = dict(enable=False, base_batch_size=2)
param_scheduler = [dict(type='MultiStepLR', milestones=[16], gamma=0.1)]
