# VOC2012, train -> val. Its mAP is the area under the curve.
_base_ = ['voc07.py']

train_dataloader = dict(dataset=dict(ann_file='VOC2012/ImageSets/Main/train.txt'))
val_dataloader = dict(dataset=dict(ann_file='VOC2012/ImageSets/Main/val.txt'))
test_dataloader = val_dataloader

val_evaluator = [dict(type='VOCMetric', eval_mode='area'), *_base_.val_evaluator[1:]]
test_evaluator = val_evaluator
