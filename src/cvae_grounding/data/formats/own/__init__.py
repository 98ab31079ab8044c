"""A user's own captions, which docs/captions.md describes. They pass through three steps:

1. A reader in `layouts/` turns the file into records, whose fields have the file's own names.
2. `fields.py` tells what each field means, and `rows.py` reads their values.
3. `samples.py` matches the rows to pictures or segments. `summary.py` says what was read.
"""
