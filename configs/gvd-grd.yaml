# Overlay, for testing a soft-attention run: GVD-Grd adds the word's class logit to the attention.
model:
  grounding: {by: p, class_weight: 1.0}
