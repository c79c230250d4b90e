# OICR (Tang et al. 2017). Untrained.
_base_ = ['wsddn_vgg16_voc.py']

model = dict(
    roi_head=dict(stage_loss_weights=[1, 1, 1], miner=dict(type='TopBoxMiner')),
    postprocessor=dict(iou_thr=0.3),
)
# The refinement stages learn at ten times the rate, and their biases at twice that.
stage_biases = {f'branches.{stage}.bias': dict(lr_mult=20, decay_mult=0) for stage in range(3)}
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(stage_biases, branches=dict(lr_mult=10))))
