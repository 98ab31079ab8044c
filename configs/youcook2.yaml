# The paper's YouCook2-BB model. Give --data.root; docs/youcook2.md lists the files.
model:
  architecture:
    width: 1024
    embedding: 512
    attention: 512
    box_embedding: 300
    dropout: 0.5
    decoder: one_lstm
    class_scores: false
    embedding_relu: true
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: true, score: concat, gamma: 0.0}
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.5, warmup_epochs: 0, estimator: gumbel, samples: 10, temperature: 0.8}
  beta:
    class_path: cvae_grounding.PIBeta
    init_args: {target: 0.1, kp: 0.01, ki: -0.0001}
  optimisation: {learning_rate: 0.0001, decay: 0.8, decay_every: 3, clip_norm: 0.1}
  grounding: {by: p}
  decoding: {method: expected, beam_size: 1, max_length: 20}
data:
  class_path: cvae_grounding.YouCook2DataModule
  init_args:
    batch_size: 80
    num_workers: 2
    train_frames: 5
    max_length: 20
trainer:
  max_epochs: 40
