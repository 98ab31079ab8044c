"""The LightningModule, its callbacks, checkpoints and run folders."""
