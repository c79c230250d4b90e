# WSDDN on the frozen, cached features that MapRefine uses.
_base_ = ['_base_/models/dinov2s.py', '_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    roi_head=dict(
        type='TwoStreamRoIHead',
        num_classes=20,
        extractor=dict(type='ContrastExtractor', in_channels=384),
        num_samples=400,
    ),
    postprocessor=dict(type='RegionNMS', iou_thr=0.4, score_thr=1e-5, vote_iou=0.5),
)

pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='GenerateProposals', method='selective_search', max_boxes=2000, min_side=20),
    dict(type='ResizeToGrid', long_side=504, stride=14),
    dict(type='PackTagInputs'),
]
train_pipeline = [*pipeline[:-1], dict(type='LoadAnnotations'), pipeline[-1]]
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=3, val_interval=3)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=3e-3, weight_decay=0.01))
auto_scale_lr = dict(enable=False, base_batch_size=4)
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0, convert_to_iter_based=True)]
