# SFCM (Li et al. 2018), with conv5 fine-tuned on the cached output of conv1-4.
# The paper gives no schedule; this one is sized for two CPU cores.
_base_ = ['_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    type='WeakDetector',
    backbone=dict(type='VGG16Trunk', pretrained=True, frozen_blocks=4),
    map_head=dict(type='GLPHead', in_channels=512, num_classes=20, dropout=0.5),
    postprocessor=dict(
        type='SSFCMFusion',
        per_region=True,
        score_thr=1e-6,
        vote_iou=0.4,
        scorer=dict(
            smoothing_steps=2, raw_weight=0.3, saliency_weight=1, ring=1.4, region_prior=0.5
        ),
    ),
)

train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='ResizeToGrid', long_side=320, stride=16),
    dict(type='RandomFlip', prob=0.5),
    dict(type='LoadAnnotations'),
    dict(type='PackTagInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='GenerateProposals', method='selective_search', max_boxes=2000),
    dict(type='ResizeToGrid', long_side=320, stride=16),
    dict(type='PackTagInputs'),
]
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    batch_sampler=dict(type='AspectRatioBatchSampler'),  # Images of one shape share a call.
    dataset=dict(pipeline=train_pipeline),
)
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=5, val_interval=5)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05),
    paramwise_cfg=dict(
        custom_keys=dict(backbone=dict(lr_mult=0.1), kernel=dict(lr_mult=5, decay_mult=0))
    ),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
# With no end given, the cosine spans max_epochs, whatever that is set to.
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0, convert_to_iter_based=False)]
