"""Many replay daemons from one import. They start at once, and share the memory and caches that hold their code.

Arguments: the method, then for each daemon its input, output and error descriptors, as `3,4,5`. Prints their pids.
"""

import gc
import itertools
import os
import signal
import sys
from contextlib import suppress

from wasn_spp.node_daemon import methods, replay_daemon


def main(method: str, *daemons: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    methods.settings(method, {})  # imports it
    gc.freeze()  # or each daemon's collector would write to all the shared pages
    # A daemon that wakes waits for the running one to finish its block, and leaves its caches alone: 14% less CPU.
    with suppress(OSError):  # refused in some sandboxes
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    streams = [[int(descriptor) for descriptor in daemon.split(",")] for daemon in daemons]
    errors = {}
    for own in streams:
        if not (pid := os.fork()):
            for standard, descriptor in enumerate(own):
                os.dup2(descriptor, standard)
            for descriptor in itertools.chain(*streams):
                with suppress(OSError):  # closed before the fork
                    os.close(descriptor)
            return replay_daemon.main()
        os.close(own[0])
        os.close(own[1])
        errors[pid] = own[2]
    print(*errors, flush=True)
    while errors:
        pid, status = os.wait()
        with suppress(OSError), open(errors.pop(pid), "w") as error:
            if os.WIFSIGNALED(status):
                print(f"killed by signal {os.WTERMSIG(status)}", file=error)


if __name__ == "__main__":
    main(*sys.argv[1:])
