# OICR (Tang et al. 2017), on frozen DINOv2-S.
_base_ = ['wsddn_dinov2s_voc.py']

model = dict(
    roi_head=dict(
        stage_loss_weights=[1, 1, 1],
        branch_extractor=dict(type='CellExtractor', in_channels=384, dropout=0.2),
        miner=dict(type='TopBoxMiner'),
    ),
    postprocessor=dict(iou_thr=0.3),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(branch=dict(lr_mult=2 / 3))))
