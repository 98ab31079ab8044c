"""The `--help` of `fit` and `test`: one page of what people use, with no wait for torch.

`--help_all` gives the parser's own account of every option.
"""

_FIT = """\
usage: cvae-ground fit --config NAME [--config OVERLAY ...] [options]

Train a model. Later configs beat earlier ones, and flags beat them all.

  --config NAME                 a YAML file, or a shipped one: demo.yaml, own-data.yaml,
                                flickr.yaml, activitynet.yaml, youcook2.yaml, ...

data
  --data.root DIR               the dataset's folder
  --data.captions FILE          your own captions, if they are not found by name
  --data.fields id=A,caption=B  their fields, if the names do not tell
  --data.language de            their language: en, de or other
  --data.batch_size N           pictures or segments a step, over all processes
  --data.skip_missing true      leave out samples that have no features
  --follow_data true            fit schedule and size to the data, as own-data.yaml does

model
  --model.architecture.width N  the size of region encodings and of the decoder
  --model.posterior CLASS       LSTMPosterior, PhrasePosterior, or your own
  --model.objective CLASS       HybridObjective, MarginalObjective, SelfCriticalObjective
  --model.beta CLASS            PIBeta, LinearBeta, ConstantBeta
  --model.optimisation.learning_rate X
  --model.init_from FILE        start a new run from this checkpoint's weights

run
  --trainer.max_epochs N
  --trainer.devices N           GPUs, or processes on a CPU
  --trainer.precision P         32, bf16-mixed or 16-mixed
  --trainer.default_root_dir D  where runs go (runs)
  --threads N                   CPU threads; 1 is best on a busy machine
  --seed_everything N           the seed (0)
  --resume                      continue the latest run
  --ckpt_path FILE              continue from this checkpoint
  --keep_best SCORE             keep best.ckpt too, by a val score such as cider or loss
  --wandb                       log to Weights & Biases too
"""

_TEST = """\
usage: cvae-ground test [--ckpt_path FILE] [options]

Score a checkpoint and write the official result files. Its own model and data
options apply, then --config, then flags.

  --ckpt_path FILE              the model (the latest run's); `best` is its best.ckpt
  --config NAME                 an overlay, such as gvd-grd.yaml
  --output_dir DIR              for scores and result files (in the run's folder)
  --overwrite                   delete earlier results there, instead of keeping them
  --report                      write report.html, with the misses first

data
  --data.root DIR               the dataset's folder, if it has moved
  --data.test_split NAME        test or val (test)
  --data.eval_batch_size N      pictures or segments at once

model
  --model.grounding.by RULE     what chooses a word's box, such as q, p or detector
  --model.decoding.method M     how captions are generated, such as marginal
  Weights fix the rest, such as --model.architecture.width and whether the
  posterior is LSTMPosterior or PhrasePosterior.

scores
  --java false                  leave out PTB tokenising and METEOR
  --spice                       add SPICE; see docs/scoring.md

run
  --trainer.devices N           GPUs, or processes on a CPU
  --threads N                   CPU threads; 1 is best on a busy machine
"""

_THE_REST = """
the rest
  --help_all                    every option
  --print_config                every option's value, after your configs and flags
  --data.help CLASS             the options of a class; also --model.posterior.help and so on"""

PAGES = {"fit": _FIT + _THE_REST, "test": _TEST + _THE_REST}
