"""Imported by a program before NumPy, this keeps OpenBLAS from starting threads.

NumPy, SciPy and OpenCV each bring a pool, which spins when it starts and after every product. Our
matrices are too small to gain from one.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
