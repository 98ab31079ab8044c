# The paper's video model, that of activitynet.yaml, made small for your own videos and captions.
# What is left out here, such as the width and the dropout, follows the amount of data.
follow_data: true
model:
  architecture:
    attention: 64
    box_embedding: 32
    decoder: two_lstm
    class_scores: true
    train_classifier: false
    embedding_relu: true
    frame_encoder: gvd
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: true, score: dot, gamma: 1.0}
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.5, warmup_epochs: 3, estimator: gumbel, samples: 10, temperature: 0.8}
  beta:
    class_path: cvae_grounding.PIBeta
    init_args: {target: 0.06, ki: -0.003}
  optimisation: {learning_rate: 0.002, clip_norm: 1.0}
  grounding: {by: q}
data:
  class_path: cvae_grounding.CaptionsDataModule
