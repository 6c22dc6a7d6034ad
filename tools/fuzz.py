"""Looks for faults with random programs or damaged models: `python -m tools.fuzz graphs`.

Each case follows from its seed alone, so `--seed N --count 1` repeats a failure.
"""

import argparse
import faulthandler
import logging
import multiprocessing
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

from tools import damaged_models, random_graphs, random_state

LONG_SEQUENCE = 20  # shapes

CHECKS: dict[str, Callable[[int], None]] = {
    "graphs": random_graphs.check,
    "scales": partial(random_graphs.check, data="scaled"),
    "specials": partial(random_graphs.check, data="special"),
    "sequences": partial(random_graphs.check, count=LONG_SEQUENCE),
    "state": random_state.check,
    "models": damaged_models.check,
}
_FRAMES_SHOWN = 4


def _passes(kind: str, deadline: float, hang_seconds: float, seed: int) -> bool | None:
    """None if there was no time left to try."""
    if time.time() > deadline:
        return None
    logging.getLogger("vkengine").setLevel(logging.ERROR)
    faulthandler.enable()
    faulthandler.dump_traceback_later(hang_seconds, exit=True)
    try:
        CHECKS[kind](seed)
    except Exception:
        print(f"=== seed {seed}\n{traceback.format_exc(-_FRAMES_SHOWN)}", flush=True)
        return False
    finally:
        faulthandler.cancel_dump_traceback_later()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=CHECKS)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1e9, help="start no case after this")
    parser.add_argument("--limit", type=float, default=120, help="seconds that count as a hang")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    attempt = partial(_passes, options.kind, time.time() + options.seconds, options.limit)
    outcomes: list[bool | None] = []
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as workers:
        try:
            outcomes.extend(workers.map(attempt, seeds))
        except BrokenProcessPool:
            print(f"A process crashed or hung, at seed {seeds[len(outcomes)]} or soon after.")
            outcomes.append(False)
        failed = [seed for seed, passed in zip(seeds, outcomes, strict=False) if passed is False]
        print(f"{outcomes.count(True)} passed, {len(failed)} failed", *failed, flush=True)
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
