"""Times vkengine beside whichever peers are installed: `python -m tools.bench --help`.

`suites/` says what is measured and lays out the tables; `engines/` says how each engine runs a
model. Every measurement first checks its output, and runs in a worker process (`isolation`).
"""

import os

# Workers are forked, and CUDA cannot be used in the child of a process that initialised it. With
# this set, asking PyTorch whether there is a GPU does not initialise it.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
