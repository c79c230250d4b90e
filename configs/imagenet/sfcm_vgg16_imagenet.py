# SFCM's Table 1: ILSVRC2012 from scratch, for 300,000 iterations. Untrained.
# The paper gives no batch or rate; these are VGG's own, for 8 processes of 32 images.
_base_ = ['../_base_/runtime.py']

model = dict(
    type='WeakDetector',
    backbone=dict(type='VGG16Trunk', pretrained=False),
    map_head=dict(type='GLPHead', in_channels=512, num_classes=1000, loss=dict(type='SoftmaxLoss')),
    postprocessor=dict(type='SSFCMFusion', branches=['heat_maps']),
)

train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(256, 256), keep_ratio=False),
    dict(type='RandomCrop', crop_size=(224, 224), allow_negative_crop=True),
    dict(type='RandomFlip', prob=0.5),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(224, 224), keep_ratio=False),
    dict(type='PackTagInputs'),
]
# train/ has a directory for each class. val/ has the same, or images with their XML files, which
# localisation needs.
train_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(type='TagDataset', data_root='data/imagenet/train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='TagDataset', data_root='data/imagenet/val', test_mode=True, pipeline=test_pipeline
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='SingleLabelMetric')
test_evaluator = val_evaluator

train_cfg = dict(type='IterBasedTrainLoop', max_iters=300_000, val_interval=20_000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys=dict(kernel=dict(decay_mult=0))),
)
auto_scale_lr = dict(enable=False, base_batch_size=256)
param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[150_000, 250_000])]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=10_000))
log_processor = dict(by_epoch=False)
