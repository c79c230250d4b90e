# MIST (Ren et al. 2020), without its DropBlock. Untrained.
_base_ = ['wsddn_vgg16_voc.py']

model = dict(
    roi_head=dict(stage_loss_weights=[3, 1, 1], miner=dict(type='TopShareMiner'), with_reg=True),
    postprocessor=dict(iou_thr=0.3),
)

short_sides = [480, 576, 688, 864, 1000, 1200]
train_pipeline = _base_.train_pipeline
train_pipeline[2]['short_side'] = short_sides
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=train_pipeline))
tta_pipeline = _base_.tta_pipeline
tta_pipeline[2]['transforms'][0] = [dict(_base_.resize, short_side=side) for side in short_sides]

# On trainval, this is 30,000 steps.
train_cfg = dict(max_epochs=48, val_interval=48)
optim_wrapper = dict(optimizer=dict(lr=0.01, weight_decay=1e-4))
auto_scale_lr = dict(base_batch_size=8)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 3, by_epoch=False, end=200),
    dict(type='MultiStepLR', milestones=[32, 43], gamma=0.1),
]
