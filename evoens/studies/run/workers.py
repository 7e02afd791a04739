"""Three ways to run cells: here, in other processes, on a cluster. The results are the same."""

import math
import os
import pickle
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeAlias

import psutil
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from evoens._options import option
from evoens.store.database import Group, Record
from evoens.studies.run.cells import Repeat, Task, failure, reproducibly, run_task
from evoens.studies.run.plan import Plan
from evoens.studies.spec.imports import CodePickler, local_code_by_value

Work: TypeAlias = Iterator[tuple[Group, list[Task]]]
Save: TypeAlias = Callable[[Group, Task, Record], None]


DIED = "the worker process died: it crashed or was killed"


def run_here(plan: Plan, work: Work, save: Save, marker: Path) -> None:
    """`marker` names the method at work. It outlasts the run only if the process is killed."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    with ExitStack() as stack:
        in_main = threading.current_thread() is threading.main_thread()
        if in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        stack.callback(marker.unlink, missing_ok=True)
        file = stack.enter_context(marker.open("wb", buffering=0))
        for group, tasks in work:
            repeat = plan.repeat(group)
            for task in tasks:
                file.seek(0)
                file.write(f"{task.cell.method!a}\n".encode())
                record = run_task(repeat, task)
                if interrupted:  # scikit-learn's networks swallow Ctrl-C and return half trained
                    raise KeyboardInterrupt
                save(group, task, record)


class _Lane:
    """One worker process and the group it is working through, so that a pool is fitted once."""

    group: Group

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tasks: deque[Task] = deque()
        self.restart()

    def restart(self) -> None:
        # Ctrl-C reaches the whole process group, and it is for the parent to act on.
        self.executor = ProcessPoolExecutor(
            1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
        )
        self.loaded: Group | None = None

    def submit(self, group: Group, task: Task) -> "Future[Record | None]":
        repeat = None if group == self.loaded else CodePickler.dumps(self.plan.repeat(group))
        self.loaded = group
        future: Future[Record | None] = self.executor.submit(
            _run_in_lane, repeat, task, os.getpid()
        )
        return future

    def stop(self) -> None:
        if self.loaded is not None:
            self._wait_for_handover()
        self.executor.shutdown(kill_workers=True)

    def _wait_for_handover(self) -> None:
        """loky's thread crashes if it must kill a worker that has not yet been sent its task.

        Tasks are sent in order, so none is left once an empty last one has gone.
        """
        with suppress(RuntimeError):  # the executor is broken or stopped already
            last = self.executor.submit(int)
            deadline = time.monotonic() + 5
            while not (last.running() or last.done()) and time.monotonic() < deadline:
                time.sleep(0.001)


_repeat: Repeat | None = None  # in a worker process, the repeat of its lane


def _run_in_lane(repeat: bytes | None, task: Task, parent: int) -> Record | None:
    """None asks for the repeat again: loky replaces a worker that has grown, without a word."""
    global _repeat
    if repeat is None and _repeat is None:
        return None
    if _repeat is None:
        _start_worker(parent)
    if repeat is not None:
        _repeat = pickle.loads(repeat)
    assert _repeat is not None
    return run_task(_repeat, task)


def _start_worker(parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped worker leaks


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def run_in_processes(plan: Plan, work: Work, save: Save, jobs: int) -> None:
    lanes = [_Lane(plan) for _ in range(jobs)]
    running: dict[Future[Record | None], tuple[_Lane, Group, Task]] = {}

    def feed(lane: _Lane) -> None:
        if not lane.tasks and (more := next(work, None)):
            lane.group, lane.tasks = more[0], deque(more[1])
        source = lane if lane.tasks else max(lanes, key=lambda other: len(other.tasks))
        if source.tasks:
            task = source.tasks.popleft()
            running[lane.submit(source.group, task)] = (lane, source.group, task)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        for lane in lanes:
            stack.callback(lane.stop)
            feed(lane)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                lane, group, task = running.pop(future)
                try:
                    record = future.result()
                except Exception as error:
                    record = failure(
                        RuntimeError(DIED) if isinstance(error, BrokenExecutor) else error
                    )
                    lane.stop()
                    lane.restart()
                if record is None:
                    lane.loaded = None
                    running[lane.submit(group, task)] = (lane, group, task)
                else:
                    feed(lane)
                    save(group, task, record)


def _open_repeat(packed: bytes, group: Group, tasks: list[Task]) -> Repeat:
    repeat: Repeat = pickle.loads(packed).repeat(group)
    with suppress(Exception), reproducibly():  # each cell that needs the pool will report an error
        repeat.fit_pool([task.cell for task in tasks])
    return repeat


def run_on_cluster(plan: Plan, work: Work, save: Save, scheduler: str) -> None:
    try:
        import dask
        import distributed
    except ImportError:
        advice = 'pip install "dask[distributed]"'
        raise ValueError(f"{option('scheduler')} needs Dask: {advice}") from None

    # The data go through the scheduler on purpose: it can send them again when a worker dies.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
    with quiet, distributed.Client(scheduler, set_as_default=False) as client:
        with local_code_by_value():
            packed = {
                label: client.submit(bytes, CodePickler.dumps(plan.only(label)), pure=False)
                for label in plan.datasets
            }

        def submissions() -> Iterator[tuple[Any, tuple[Group, Task]]]:
            for group, tasks in work:
                repeat = client.submit(
                    _open_repeat, packed[group.dataset], group, tasks, pure=False
                )
                for task in tasks:
                    yield client.submit(run_task, repeat, task, pure=False), (group, task)

        waiting = submissions()
        running: dict[Any, tuple[Group, Task]] = {}
        finished = distributed.as_completed(loop=client.loop)
        threads, counted = 1, -math.inf
        while True:
            if time.monotonic() > counted + 1:  # workers come and go
                threads, counted = max(1, sum(client.nthreads().values())), time.monotonic()
            # Enough to keep every thread busy, and no more: each open group holds a pool.
            groups = {group for group, _ in running.values()}
            while len(groups) <= 2 * threads and len(running) < 50 * threads:
                if (submitted := next(waiting, None)) is None:
                    break
                future, running[future] = submitted
                finished.add(future)
                groups.add(running[future][0])
            if not running:
                return
            future = next(finished)
            try:
                record = future.result()
            except Exception as error:
                if future.cancelled():
                    raise OSError(
                        f"lost the scheduler at {scheduler}; run the same command again to resume"
                    ) from error
                record = failure(error)
            save(*running.pop(future), record)
