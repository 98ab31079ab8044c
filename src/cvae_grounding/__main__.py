"""`python -m cvae_grounding`, as torchrun needs it."""

import sys

from cvae_grounding.cli import main

if __name__ == "__main__":
    sys.exit(main())
