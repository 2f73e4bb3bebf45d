"""The benchmarks. `python -m bench --help` lists them."""

import os

# Libraries read these when they are first imported. With one thread each, their CPU times can be compared.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
