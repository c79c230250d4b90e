# MapRefine: heatmaps learn from tags, and an instance head from their connected regions.
_base_ = ['_base_/models/dinov2s.py', '_base_/datasets/voc07.py', '_base_/runtime.py']

model = dict(
    map_head=dict(type='PatchHead', in_channels=384, num_classes=20),
    pseudo_labeler=dict(type='ConnectedRegionLabeler', label_score_ratio=0.38),
    roi_head=dict(
        type='RefineRoIHead',
        num_classes=20,
        extractor=dict(
            type='CellExtractor',
            in_channels=384,
            out_channels=384,
            input_dropout=0.15,
            dropout=0.2,
        ),
        num_samples=48,
        num_refined_samples=16,
        anchors=dict(stride_ratio=0.45),
        heatmap_fit_power=0.6,
    ),
    postprocessor=dict(
        type='RegionNMS',
        iou_thr=0.4,
        score_thr=1e-3,
        vote_iou=0.6,
        nested_score_factor=0.4,
        relative_score_power=0.4,
    ),
)
find_unused_parameters = True  # Each stage trains one head.

pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='ResizeToGrid', long_side=504, stride=14),
    dict(type='PackTagInputs'),
]
train_pipeline = [*pipeline[:-1], dict(type='LoadAnnotations'), pipeline[-1]]
train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    sampler=dict(_delete_=True, type='HoldoutSampler', at_least=500, at_most=20_000),
    dataset=dict(pipeline=train_pipeline),
)
val_dataloader = dict(dataset=dict(pipeline=pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=15, val_interval=15)
default_hooks = dict(
    concept=dict(type='ConceptHook'), num_threads=dict(type='NumThreadsHook', num_threads=1)
)
custom_hooks = [
    dict(
        type='StageHook',
        stages=[dict(begin=0, heads=['map_head']), dict(begin=3, heads=['roi_head'])],
    )
]
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=2e-3, weight_decay=0.05))
auto_scale_lr = dict(enable=False, base_batch_size=4)
# Each stage's rate falls to a fiftieth; the step between them brings it back.
param_scheduler = [
    dict(type='LinearLR', start_factor=1, end_factor=0.02, end=3, convert_to_iter_based=True),
    dict(type='MultiStepLR', milestones=[3], gamma=50),
    dict(
        type='LinearLR',
        start_factor=1,
        end_factor=0.02,
        begin=3,
        end=15,
        convert_to_iter_based=True,
    ),
]
