# Overlay: the paper's simple ablation model, with the clipped linear β.
# The paper does not give the ramp or the cap; these are ours, and untuned. The ramp is a share of
# the run after its warm-up, so β reaches the cap after 40% of that.
model:
  architecture: {decoder: one_lstm}
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: false, gamma: 0.0}
  beta:
    class_path: cvae_grounding.LinearBeta
    init_args: {ramp: 0.8, cap: 0.5}
