# PCL (Tang et al. 2018), with box regression, on frozen DINOv2-S.
_base_ = ['oicr_dinov2s_voc.py']

model = dict(
    roi_head=dict(
        stage_loss_weights=[3, 1, 1],
        miner=dict(type='ClusterMiner'),
        refinement_loss=dict(type='ClusterLoss', ignore_iou_thr=0.1),
        with_reg=True,
    )
)
