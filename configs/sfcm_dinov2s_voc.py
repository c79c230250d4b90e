# SFCM on the frozen, cached features that MapRefine uses.
_base_ = ['_base_/models/dinov2s.py', '_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    map_head=dict(
        type='GLPHead',
        in_channels=384,
        num_classes=20,
        feat_channels=256,
        conv_size=1,
        subtract_border=True,
    ),
    postprocessor=dict(
        type='SSFCMFusion',
        per_region=True,
        score_thr=1e-6,
        vote_iou=0.5,
        smooth_regions=True,
        mask_thr=0.45,
        scorer=dict(
            raw_weight=0,
            gain=1.3,
            gamma=1.7,
            bbox_scale=1,
            bbox_margin=0,
            ring=1.3,
            coverage_power=0.3,
            rank_power=0.1,
            region_prior=2.5,
        ),
    ),
)

load = dict(type='LoadImageFromFile')
resize = dict(type='ResizeToGrid', long_side=504, stride=14)
proposals = dict(type='GenerateProposals', method='selective_search', max_boxes=2000)
train_pipeline = [load, resize, dict(type='LoadAnnotations'), dict(type='PackTagInputs')]
test_pipeline = [load, proposals, resize, dict(type='PackTagInputs')]
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=3, val_interval=3)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=3e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(kernel=dict(decay_mult=0))),
)
auto_scale_lr = dict(enable=False, base_batch_size=4)
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0, convert_to_iter_based=True)]
