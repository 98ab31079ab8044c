model:
  architecture:
    width: 8
    embedding: 4
    attention: 4
    box_embedding: 2
    dropout: 0.2
    decoder: two_lstm
    class_scores: false
    train_classifier: false
    use_global: true
    use_grid: true
    class_head: false
  optimisation:
    learning_rate: 0.0035
    decay: 0.6
    decay_every: 1
    clip_norm: 1.0
  grounding:
    by: q
    class_weight: 0.0
    area_weight: 0.0
    vote_overlap: null
    group_margin: null
  decoding:
    method: expected
    samples: 10
    beam_size: 1
    length_penalty: 0.0
    max_length: 7
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args:
      bidirectional: true
      score: dot
      gamma: 1.0
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args:
      weight: 0.5
      warmup_epochs: 3
      estimator: exact
      samples: 10
      temperature: 0.8
  beta:
    class_path: cvae_grounding.PIBeta
    init_args:
      target: 0.06
      kp: 0.01
      ki: -0.003
data:
  class_path: cvae_grounding.Flickr30kDataModule
  init_args:
    root: /tmp/made-up/data
    features: null
    batch_size: 4
    eval_batch_size: 32
    num_workers: 0
    max_length: 20
    eval_max_length: null
    min_count: 1
    min_score: null
    train_frames: null
    word_vectors: null
    skip_missing: false
    test_split: test
seed_everything: 0
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  fast_dev_run: false
  max_epochs: 5
  max_steps: -1
  overfit_batches: 0.0
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 1
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  inference_mode: true
  use_distributed_sampler: true
  detect_anomaly: false
  barebones: false
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: whole-flickr8k
  enable_autolog_hparams: false
wandb: false
checkpoint_minutes: 10.0
