# Fewer is More's phase 2 on the frozen, cached features that MapRefine uses.
_base_ = ['fewer_is_more_vgg16_voc_frozen.py']

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmTrunk',
        model_name='vit_small_patch14_reg4_dinov2.lvd142m',
        dynamic_img_size=True,
    ),
    roi_head=dict(
        in_channels=384,
        bbox_margin=0,
        ring_weight=0.5,
        size_power=0.2,
        rank_power=0.3,
        area_power=0,
        logit_power=0.5,
        heatmap_scorer=dict(
            raw_weight=0,
            saliency_weight=1,
            gain=1.7,
            gamma=1.3,
            bbox_scale=1,
            bbox_margin=0,
            ring=1.3,
            coverage_power=0.3,
        ),
    ),
    postprocessor=dict(nested_score_factor=0.4, relative_score_power=0.4),
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2].update(long_side=504, stride=14)
test_pipeline[1] = dict(type='GenerateProposals', method='selective_search', max_boxes=2000)
test_pipeline[2].update(long_side=504, stride=14)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
