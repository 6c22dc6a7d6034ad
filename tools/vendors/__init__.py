"""Compiles vkengine's kernels for GPUs that are not there: `python3 tools/dev.py vendors --help`.

Mesa's real Vulkan drivers run on stand-ins for their kernel drivers (`mesa`). A process for each
chip (`worker`) plans the `workloads` on one, and the compiler's statistics are held to a `budget`.
No shader executes, so this says nothing about speed or answers.
"""
