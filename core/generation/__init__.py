"""Marking text while a language model writes it."""

import os

# A step is hundreds of short parallel regions. By default torch's threads spin for milliseconds between them,
# and one other busy process then slows decoding twentyfold. OpenMP reads this once, as torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
