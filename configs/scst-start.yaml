# Overlay on flickr.yaml: the model from which the paper starts SCST. scst.yaml continues it.
model:
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: false, gamma: 0.0}
trainer:
  max_epochs: 38
