"""A trained model at work on pictures, videos and stored features."""
