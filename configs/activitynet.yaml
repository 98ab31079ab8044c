# The paper's ActivityNet Entities model. Give --data.root; docs/activitynet.md lists the files.
model:
  architecture:
    width: 1024
    embedding: 512
    attention: 512
    box_embedding: 300
    dropout: 0.5
    decoder: two_lstm
    class_scores: true
    embedding_relu: true
    classifier_relu: true
    frame_encoder: gvd
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: true, score: dot, gamma: 1.0}
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.5, warmup_epochs: 20, estimator: gumbel, samples: 10, temperature: 0.8}
  beta:
    class_path: cvae_grounding.PIBeta
    init_args: {target: 0.06, kp: 0.01, ki: -0.0001}
  optimisation: {learning_rate: 0.0003, decay: 0.8, decay_every: 3, clip_norm: 0.1, detector_rate: 0.1}
  grounding: {by: q}
  decoding: {method: expected, beam_size: 1, max_length: 20}
data:
  class_path: cvae_grounding.ActivityNetDataModule
  init_args:
    batch_size: 60
    num_workers: 2
    min_score: 0.2
    max_length: 20
    eval_max_length: 20 # as the paper; gvd-lengths.yaml has GVD's 40
    test_split: val # the paper reports it, and the test boxes are withheld
trainer:
  max_epochs: 30
