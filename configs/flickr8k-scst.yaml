# SCST for a run of flickr8k.yaml:
# cvae-ground fit --config flickr8k-scst.yaml --model.init_from RUN/checkpoints/last.ckpt
model:
  objective:
    class_path: cvae_grounding.SelfCriticalObjective
    init_args: {samples: 5, baseline: mean, temperature: 0.5}
  optimisation: {learning_rate: 0.0002}
trainer:
  max_epochs: 1
