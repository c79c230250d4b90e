# Phase 1 of Fewer is More alone: multi-label adaptation, scored by tag mAP (Table 3).
_base_ = ['fewer_is_more_vgg16_voc.py']

model = dict(roi_head=None)
custom_hooks = []
find_unused_parameters = False
train_cfg = dict(max_epochs=40)
val_evaluator = [dict(type='TagMetric')]
test_evaluator = val_evaluator
