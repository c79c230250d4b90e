# Table 4 of SFCM: one branch alone. Test the frozen config's checkpoint with it.
_base_ = ['../sfcm_vgg16_voc_frozen.py']

model = dict(postprocessor=dict(branches=['proposals']))
