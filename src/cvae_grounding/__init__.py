"""Learn from captions alone which box each word refers to."""
