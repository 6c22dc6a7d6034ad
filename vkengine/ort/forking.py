"""Keeps sessions working in a process that was forked after its parent had opened Vulkan.

A driver's threads do not survive `fork`, so such a process can neither use the driver nor start it
again. It hands its sessions to a fresh interpreter, which ends when it does.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from vkengine.core.errors import DeviceError

_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__}; {__name__}.serve()"
_inherited = False
_keys = itertools.count()


def has_inherited_driver() -> bool:
    return _inherited


def _after_fork() -> None:
    global _inherited
    _inherited = "vulkan" in sys.modules  # The runtime imports it on first use.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Delegate:
    """Stands for the session that `opener(*arguments)` returns in the other interpreter."""

    def __init__(self, opener: Callable[..., Any], *arguments: Any) -> None:
        self._server, self._key = _server_of(os.getpid()), next(_keys)
        self._server.ask(self._key, opener, arguments)
        weakref.finalize(self, self._server.unused.append, self._key)

    def run(
        self, output_names: Sequence[str] | None, feeds: Mapping[str, Any], on_device: bool = False
    ) -> list[Any]:
        """As `Session.run`, except that results are always on the host."""
        results: list[Any] = self._server.ask(self._key, None, (output_names, feeds))
        return results


class _Server:
    def __init__(self) -> None:
        self.unused: list[int] = []  # Finalizers may run anywhere, so they only add to this.
        self._lock = threading.Lock()
        command = [sys.executable, "-c", _SERVE, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, key: int, opener: Callable[..., Any] | None, arguments: Sequence[Any]) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        with self._lock:
            unused = [self.unused.pop() for _ in range(len(self.unused))]
            request = pickle.dumps((key, opener, arguments, unused))
            try:
                requests.write(request)
                requests.flush()
                answer = pickle.load(answers)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise DeviceError("the process that ran this worker's models has ended.") from error
            except BaseException:  # An answer left unread would pass for that of the next request.
                self._process.kill()
                self._process.wait()
                raise
        if isinstance(answer, Exception):
            raise answer
        return answer


@cache
def _server_of(process: int) -> _Server:
    return _Server()


def serve() -> None:
    """Answer requests from standard input until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the application to handle.
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a driver prints must not land among the answers.
    sessions: dict[int, Any] = {}
    while requests.peek(1):
        key, opener, arguments, unused = pickle.load(requests)
        sessions = {kept: session for kept, session in sessions.items() if kept not in unused}
        answer: Any = None
        try:
            if opener:
                sessions[key] = opener(*arguments)
            else:
                answer = sessions[key].run(*arguments)
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()
