# Overlay, for features that come without the detector's classifier: γ = 0 and no class logits.
model:
  architecture: {class_scores: false, class_head: false}
  posterior:
    init_args: {gamma: 0.0}
  grounding: {class_weight: 0.0}
