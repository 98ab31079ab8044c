# Overlay on flickr8k.yaml: the paper's Gumbel-Softmax samples, in place of our exact estimator.
model:
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {estimator: gumbel}
