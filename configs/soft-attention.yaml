# Overlay: the baseline. λ stays 0, so q never learns, and attention does the grounding.
model:
  objective:
    class_path: cvae_grounding.HybridObjective
    init_args: {weight: 0.0}
  grounding: {by: p}
