# Drawn shapes, with no download and no detector: all that q knows, it learns from the captions.
model:
  architecture:
    width: 64
    embedding: 32
    attention: 32
    box_embedding: 4
    dropout: 0.0
    class_scores: false
    use_global: false
    use_grid: false
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {gamma: 0.0}
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.5, estimator: exact}
  beta:
    class_path: cvae_grounding.PIBeta
    # β starts near 1, with no warm-up. Otherwise some seeds tie a word to the wrong shape for good.
    init_args: {target: 0.3, kp: 2.0, ki: -0.02}
  optimisation: {learning_rate: 0.005, decay: 0.5, decay_every: 5, clip_norm: 1.0}
  decoding: {method: marginal}
data:
  class_path: cvae_grounding.DemoDataModule
  init_args: {root: data/demo, batch_size: 16}
trainer:
  max_epochs: 10
threads: 1  # the tensors are so small that more threads only wait for one another
