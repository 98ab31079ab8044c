"""Pictures and videos to features. Running an `Extractor` needs the `extract` extra."""
