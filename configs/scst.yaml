# The paper's epochs 38 to 60: fine-tune decoder and prior on CIDEr-D. Model and data come from
# the checkpoint: cvae-ground fit --config scst.yaml --model.init_from RUN/checkpoints/last.ckpt
model:
  objective:
    class_path: cvae_grounding.SelfCriticalObjective
    init_args: {samples: 5, baseline: greedy, temperature: 1.0}
  optimisation: {learning_rate: 0.00005, decay: 1.0}
data:
  init_args: {batch_size: 48}
trainer:
  max_epochs: 22
