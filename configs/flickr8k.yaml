# The paper's model, small enough for a laptop, for Flickr8k photos with Flickr30k Entities boxes.
model:
  architecture:
    width: 192
    embedding: 128
    attention: 64
    box_embedding: 32
    dropout: 0.2
    class_scores: false
    train_classifier: false
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: true, score: dot, gamma: 1.0}
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.5, warmup_epochs: 3, estimator: exact}
  beta:
    class_path: cvae_grounding.PIBeta
    init_args: {target: 0.06, ki: -0.003}
  optimisation: {learning_rate: 0.0035, decay: 0.6, decay_every: 1, clip_norm: 1.0}
data:
  class_path: cvae_grounding.Flickr30kDataModule
  init_args: {batch_size: 16, min_count: 5, max_length: 20}
trainer:
  max_epochs: 5
