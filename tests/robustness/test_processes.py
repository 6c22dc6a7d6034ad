"""Fork and exit, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import atexit, os, signal, sys, threading
import numpy as np
import vkengine as vke

if hasattr(os, "fork"):  # A child that hangs must not outlive the test.
    os.register_at_fork(after_in_child=lambda: signal.alarm(30))

def works(x=None):
    x = vke.asarray(np.ones(1 << 21, np.float32)) if x is None else x
    return bool((np.asarray(x + 1) == 2).all())
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def output_of(script):
    """What the script prints. It must end well, and print nothing to stderr."""
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@needs_fork
def test_use_after_fork_is_an_error_in_the_child_alone():
    script = """
        x = vke.asarray(np.ones(9, np.float32))
        fast = vke.compile(lambda x: x * 1)
        pending, buffer = fast(x) + 0, x.device.pool.allocate(1, separate=True)
        holder = threading.Thread(target=x.device.context.compiling.acquire)
        holder.start(), holder.join()
        if os.fork() == 0:
            uses = [x.numpy, x.__neg__, lambda: fast(x), lambda: fast(x[1:]), lambda: fast(x[None])]
            for use in [*uses, works, vke.Device, vke.devices, x.device.synchronize]:
                try:
                    use()
                except vke.DeviceError as error:
                    print("spawn" in str(error))
            x.device.pool.recycle(buffer), x.device.pool.clear()
            sys.exit(0)
        print(os.wait()[1] == 0)
        x.device.context.compiling.release()
        print(works(pending))
    """
    assert output_of(script) == ["True"] * 11


@needs_fork
def test_forking_before_the_first_use_is_fine():
    assert output_of("child = os.fork(); print(works()); child and os.wait()") == ["True"] * 2


@needs_fork
def test_a_forked_child_can_read_earlier_results():
    script = """
        from vkengine.array.compiled import Compiled
        result = Compiled(lambda x: x + 1).run([np.ones(1 << 18, np.float32)], {}, to_host=True)
        if os.fork() == 0:
            os._exit(int((result != 2).any()))
        print(os.wait()[1])
    """
    assert output_of(script) == ["0"]


def test_exit_with_live_arrays_pending_work_and_daemon_threads():
    script = """
        x = vke.asarray(np.ones((160, 160), np.float32))
        started = threading.Barrier(4)

        def repeat(action):
            action(0), started.wait()
            for step in range(10**9):
                action(step)

        def compile_anew(step):
            vke.compile(lambda x: [x := x * x + 1 for _ in range(1 + step % 9)])(x)

        for action in (lambda _: works(x), lambda _: x @ x, compile_anew):
            threading.Thread(target=repeat, args=[action], daemon=True).start()
        started.wait()
        pending = [x @ x for _ in range(4)]
    """
    assert output_of(script) == []


def test_threads_and_exit_handlers_may_work_on_after_the_main_thread():
    script = """
        def serve():
            threading.main_thread().join()
            ones = np.ones(1 << 22, np.float32)
            print(all(map(works, vke.compile(lambda x: (x * x, abs(x[::2])))(ones))))

        atexit.register(lambda: print(works()))
        works()
        threading.Thread(target=serve).start()
    """
    assert output_of(script) == ["True", "True"]
