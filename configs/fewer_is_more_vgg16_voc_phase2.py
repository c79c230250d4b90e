# Phase 2 of Fewer is More alone. It starts from ImageNet's backbone, or from phase 1's with
# --cfg-options load_from=CHECKPOINT.
_base_ = ['fewer_is_more_vgg16_voc.py']

model = dict(tag_head=None)
custom_hooks = []
find_unused_parameters = False
train_cfg = dict(max_epochs=40)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
param_scheduler = [dict(type='MultiStepLR', milestones=[10, 20, 30], gamma=0.1)]
