# VOC2007, trainval -> test: the protocol of most papers.
protocol = dict(
    train_dataset=dict(ann_file='VOC2007/ImageSets/Main/trainval.txt'),
    test_dataset=dict(ann_file='VOC2007/ImageSets/Main/test.txt'),
    evaluator=[
        dict(type='VOCMetric', eval_mode='11points'),
        dict(type='CorLocMetric'),
        dict(type='TagMetric'),
    ],
)
