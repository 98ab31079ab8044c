# Overlay: ground given captions up to their 40th word, as GVD does. The paper cuts them at 20.
data:
  init_args: {eval_max_length: 40}
