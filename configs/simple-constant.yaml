# Overlay: the paper's simple ablation model, with a constant β.
model:
  architecture: {decoder: one_lstm}
  posterior:
    class_path: cvae_grounding.LSTMPosterior
    init_args: {bidirectional: false, gamma: 0.0}
  beta:
    class_path: cvae_grounding.ConstantBeta
    init_args: {beta: 1.0}
