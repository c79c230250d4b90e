Collections:
- Name: wsod_plugin
  README: docs/model_zoo.md
  Metadata:
    Training Techniques:
    - Weak supervision
Models:
- Name: cam_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/cam_vgg16_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 23.0
      CorLoc: 39.3
- Name: cam_vgg16_voc_frozen
  In Collection: wsod_plugin
  Config: configs/cam_vgg16_voc_frozen.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 22.2
      CorLoc: 38.5
- Name: fewer_is_more_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 42.5
      CorLoc: 60.4
- Name: fewer_is_more_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_vgg16_voc.py
  Results: []
- Name: fewer_is_more_vgg16_voc_frozen
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_vgg16_voc_frozen.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 24.8
      CorLoc: 41.8
- Name: fewer_is_more_vgg16_voc_phase1
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_vgg16_voc_phase1.py
  Results: []
- Name: fewer_is_more_vgg16_voc_phase2
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_vgg16_voc_phase2.py
  Results: []
- Name: fewer_is_more_vgg16_voc_short
  In Collection: wsod_plugin
  Config: configs/fewer_is_more_vgg16_voc_short.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 28.1
      CorLoc: 47.1
- Name: cam_vgg16_imagenet
  In Collection: wsod_plugin
  Config: configs/imagenet/cam_vgg16_imagenet.py
  Results: []
- Name: sfcm_alexnet_imagenet
  In Collection: wsod_plugin
  Config: configs/imagenet/sfcm_alexnet_imagenet.py
  Results: []
- Name: sfcm_googlenet_imagenet
  In Collection: wsod_plugin
  Config: configs/imagenet/sfcm_googlenet_imagenet.py
  Results: []
- Name: sfcm_vgg16_imagenet
  In Collection: wsod_plugin
  Config: configs/imagenet/sfcm_vgg16_imagenet.py
  Results: []
- Name: map_refine_dinov2b_voc
  In Collection: wsod_plugin
  Config: configs/map_refine_dinov2b_voc.py
  Results: []
- Name: map_refine_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/map_refine_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 59.9
      CorLoc: 74.7
- Name: map_refine_sam_dinov2b_voc
  In Collection: wsod_plugin
  Config: configs/map_refine_sam_dinov2b_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 70.2
      CorLoc: 79.9
- Name: map_refine_sam_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/map_refine_sam_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 69.4
      CorLoc: 80.9
- Name: map_refine_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/map_refine_vgg16_voc.py
  Results: []
- Name: mist_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/mist_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 49.4
      CorLoc: 64.6
- Name: mist_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/mist_vgg16_voc.py
  Results: []
- Name: oicr_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/oicr_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 47.0
      CorLoc: 61.7
- Name: oicr_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/oicr_vgg16_voc.py
  Results: []
- Name: pcl_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/pcl_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 46.6
      CorLoc: 63.2
- Name: pcl_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/pcl_vgg16_voc.py
  Results: []
- Name: sfcm_alexnet_voc
  In Collection: wsod_plugin
  Config: configs/sfcm_alexnet_voc.py
  Results: []
- Name: sfcm_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/sfcm_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 49.8
      CorLoc: 70.8
- Name: sfcm_googlenet_voc
  In Collection: wsod_plugin
  Config: configs/sfcm_googlenet_voc.py
  Results: []
- Name: sfcm_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/sfcm_vgg16_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 31.3
      CorLoc: 47.6
- Name: sfcm_vgg16_voc_frozen
  In Collection: wsod_plugin
  Config: configs/sfcm_vgg16_voc_frozen.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 29.0
      CorLoc: 43.2
- Name: wsddn_dinov2s_voc
  In Collection: wsod_plugin
  Config: configs/wsddn_dinov2s_voc.py
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC2007 val, 1,672 images
    Metrics:
      mAP: 41.7
      CorLoc: 58.3
- Name: wsddn_vgg16_voc
  In Collection: wsod_plugin
  Config: configs/wsddn_vgg16_voc.py
  Results: []
