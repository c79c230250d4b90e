# MapRefine with pseudo boxes from SAM 2.1's masks. This is the default of the wsod command.
_base_ = ['map_refine_dinov2s_voc.py']

model = dict(
    pseudo_labeler=dict(
        type='SegmenterLabeler',
        label_score_ratio=0.2,
        segmenter=dict(
            type='SAM2Segmenter', model_name='facebook/sam2.1-hiera-tiny', input_size=512
        ),
    ),
    roi_head=dict(extractor=dict(reduction_channels=128), heatmap_fit_power=0.2, part_penalty=0.35),
    postprocessor=dict(iou_thr=0.5, nested_score_factor=0.6),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(roi_head=dict(decay_mult=8))))

# Four epochs of self-training, from half of the initial rate.
train_cfg = dict(max_epochs=19, val_interval=19)
default_hooks = dict(self_training=dict(type='SelfTrainingHook', begin=15))
param_scheduler = [
    *_base_.param_scheduler,
    dict(type='MultiStepLR', milestones=[15], gamma=25),
    dict(
        type='LinearLR',
        start_factor=1,
        end_factor=0.02,
        begin=15,
        end=19,
        convert_to_iter_based=True,
    ),
]
