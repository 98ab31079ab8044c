"""A user's own captions, which docs/captions.md describes. They pass through three steps:

1. A reader in `layouts/` turns the file into records, whose fields keep the file's names.
2. `fields.py` decides what each field means, and `rows.py` parses the values.
3. `samples.py` matches the rows to pictures or segments. `summary.py` logs what was read.
"""
