# For a feature store and a captions file of your own: the model of flickr8k-best.yaml, with the
# appearance features if the store has them. What is left out here, such as the epochs, the width
# and the dropout, follows the amount of data. docs/own-data.md says how.
follow_data: true
model:
  architecture:
    attention: 64
    box_embedding: 32
    class_scores: true
    train_classifier: false
    use_grid: false
    class_head: true
    use_appearance: true
    coverage: true
  posterior:
    class_path: cvae_grounding.PhrasePosterior
    init_args: {weight: 0.4}
  objective:
    class_path: cvae_grounding.MarginalObjective
    init_args: {prior_weight: 0.5, invention_cost: 0.3}
  optimisation: {learning_rate: 0.0035, clip_norm: 1.0}
  grounding: {by: phrase, vote_overlap: 0.35, group_margin: 0.8}
  decoding:
    beam_size: 6
    length_penalty: 0.7
    presence_weight: 0.8
    match_weight: 20
data:
  class_path: cvae_grounding.CaptionsDataModule
