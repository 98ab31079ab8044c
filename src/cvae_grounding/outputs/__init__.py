"""The `Result`, and what is made of it: predictions on disk, drawings, reports and datasets."""
