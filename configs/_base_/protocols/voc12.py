# VOC2012, train -> val. Its mAP is the area under the curve.
protocol = dict(
    train_dataset=dict(ann_file='VOC2012/ImageSets/Main/train.txt'),
    test_dataset=dict(ann_file='VOC2012/ImageSets/Main/val.txt'),
    evaluator=[
        dict(type='VOCMetric', eval_mode='area'),
        dict(type='CorLocMetric'),
        dict(type='TagMetric'),
    ],
)
