# COCO, train2017 -> val2017. The heads need num_classes=80.
_base_ = ['voc07.py']

data_root = 'data/coco/'
train_dataloader = dict(
    dataset=dict(
        type='CocoTagDataset',
        data_root=data_root,
        ann_file='annotations/instances_train2017.json',
        data_prefix=dict(img='train2017/'),
    )
)
val_dataloader = dict(
    dataset=dict(
        type='CocoTagDataset',
        data_root=data_root,
        ann_file='annotations/instances_val2017.json',
        data_prefix=dict(img='val2017/'),
    )
)
test_dataloader = val_dataloader

val_evaluator = [
    dict(
        type='CocoMetric',
        ann_file=f'{data_root}annotations/instances_val2017.json',
        classwise=True,
    ),
    *_base_.val_evaluator[1:],
]
test_evaluator = val_evaluator
