"""Features, captions and vocabularies, and the data modules that turn them into batches."""
