# Our best model for Flickr8k-Entities. docs/model.md explains what it adds to the paper's.
model:
  architecture:
    width: 256
    embedding: 128
    attention: 64
    box_embedding: 32
    dropout: 0.3
    class_scores: true
    train_classifier: false
    use_grid: false
    class_head: true
  posterior:
    class_path: cvae_grounding.PhrasePosterior
    init_args: {weight: 0.25}
  objective:
    class_path: cvae_grounding.MarginalObjective
    init_args: {self_critical_from: 5}
  optimisation: {learning_rate: 0.0035, decay: 0.6, decay_every: 1, clip_norm: 1.0}
  grounding: {by: q, area_weight: 0.3, vote_overlap: 0.4, group_margin: 1.3}
  decoding: {beam_size: 3, length_penalty: 0.7}
data:
  class_path: cvae_grounding.Flickr30kDataModule
  init_args: {batch_size: 16, min_count: 5, max_length: 20}
trainer:
  max_epochs: 6
