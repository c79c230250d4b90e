# COCO, train2017 -> val2017. The heads need num_classes=80.
protocol = dict(
    train_dataset=dict(
        type='CocoTagDataset',
        data_root='data/coco/',
        ann_file='annotations/instances_train2017.json',
        data_prefix=dict(img='train2017/'),
    ),
    test_dataset=dict(
        type='CocoTagDataset',
        data_root='data/coco/',
        ann_file='annotations/instances_val2017.json',
        data_prefix=dict(img='val2017/'),
    ),
    evaluator=[
        dict(
            type='CocoMetric',
            ann_file='data/coco/annotations/instances_val2017.json',
            classwise=True,
        ),
        dict(type='CorLocMetric'),
        dict(type='TagMetric'),
    ],
)
