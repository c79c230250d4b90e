# PCL (Tang et al. 2018), with box regression. Untrained.
_base_ = ['wsddn_vgg16_voc.py']

model = dict(
    roi_head=dict(
        stage_loss_weights=[3, 1, 1],
        miner=dict(type='ClusterMiner'),
        refinement_loss=dict(type='ClusterLoss', ignore_iou_thr=0.1),
        with_reg=True,
    ),
    postprocessor=dict(iou_thr=0.3),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 3, by_epoch=False, end=500),
    *_base_.param_scheduler,
]
