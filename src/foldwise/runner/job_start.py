"""A job's first import. It limits libraries to one thread, and makes later imports a third faster."""

import gc
import os
import signal

from foldwise.runner.run_lock import acquire_liveness_lock

# Multithreaded sums round differently, and results must not depend on the number of cores.
# PyArrow and R read OMP_NUM_THREADS; XLA reads PJRT_NPROC.
THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ARROW_IO_THREADS",
    "PJRT_NPROC",
)

os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # otherwise importing PyArrow starts a thread
signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C terminates a job immediately, without a traceback
acquire_liveness_lock()
gc.disable()  # imports allocate many objects and free none; `jobs.run_job` enables the collector again
