# Fewer is More, both phases, sized for two CPU cores.
# conv5 and the fully connected layers train on each crop's cached output of conv1-4.
_base_ = ['fewer_is_more_vgg16_voc.py']

model = dict(
    backbone=dict(frozen_blocks=4),
    roi_head=dict(
        fc_out_channels=512,
        pretrained=False,
        dropout=0.1,
        num_samples=32,
        rank_power=0.6,
        area_power=0,
        logit_power=0.5,
        heatmap_scorer=dict(smoothing_steps=2, raw_weight=0.3, saliency_weight=1, ring=1.4),
    ),
    postprocessor=dict(vote_iou=0.4, score_thr=1e-6),
)

train_pipeline = _base_.train_pipeline
train_pipeline[3]['size'] = 160
del train_pipeline[2]  # Flips would double the cache.
test_pipeline = _base_.test_pipeline
# With the same heatmaps, EdgeBoxes scores several mAP lower.
test_pipeline[1] = dict(type='GenerateProposals', method='selective_search', max_boxes=2000)
test_pipeline[2]['m'] = [1, 5]  # The crops keep the paper's size of 224.
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_epochs=4, val_interval=4)
custom_hooks = [
    dict(
        type='StageHook',
        stages=[dict(begin=0, heads=['tag_head']), dict(begin=1, heads=['roi_head'])],
    )
]
optim_wrapper = dict(
    _delete_=True,
    optimizer=dict(type='AdamW', lr=3e-5, weight_decay=0.05),
    paramwise_cfg=dict(
        custom_keys={
            'classifier': dict(lr_mult=20),
            'roi_head': dict(lr_mult=20),
            'roi_head.fc6': dict(lr_mult=8),
        }
    ),
)
# Each phase's rate falls to a fiftieth; the step between them brings it back.
decay = dict(type='LinearLR', start_factor=1, end_factor=0.02, convert_to_iter_based=True)
param_scheduler = [
    dict(**decay, end=1),
    dict(type='MultiStepLR', milestones=[1], gamma=50),
    dict(**decay, begin=1, end=4),
]
