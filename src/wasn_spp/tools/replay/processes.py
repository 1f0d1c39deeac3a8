"""The daemon processes of one replay: start them, exchange lines with them, and leave none behind."""

import os
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Self

import msgspec
import psutil

from wasn_spp.errors import UserError

# -P keeps the working directory off the import path, where a user's own numpy.py or tools/ may be.
_PYTHON = (sys.executable, "-P", "-m")
CAN_FORK = sys.platform == "linux"  # Windows cannot, and macOS not safely
_FORK_GROUP = 50  # a group's pipes are open at both ends for a moment, and a process may have only 1024 descriptors

Replies = queue.SimpleQueue[tuple[str, bytes]]


class Daemon:
    """Orders go down its standard input, which no other user can read, and it exits when that closes."""

    def __init__(self, name: str, process: psutil.Process, streams: Sequence[IO[bytes]], replies: Replies) -> None:
        self.name, self.process = name, process
        self.peak_rss_mb = self.first_result_s = 0.0
        self._streams, self._started = streams, time.monotonic()
        self._errors: deque[bytes] = deque(maxlen=1)
        self._readers = [
            threading.Thread(target=self._read_replies, args=(replies,), daemon=True),
            threading.Thread(target=self._errors.extend, args=(streams[2],), daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    def send(self, order: Any) -> None:
        with suppress(OSError):  # that it died is learnt from its replies
            self._streams[0].write(msgspec.json.encode(order) + b"\n")
            self._streams[0].flush()

    def measure(self) -> None:
        """Call it at each report, the first of which follows the first result."""
        self.first_result_s = self.first_result_s or time.monotonic() - self._started
        with suppress(psutil.Error):
            self.peak_rss_mb = max(self.peak_rss_mb, self.process.memory_info().rss / 1e6)

    def obituary(self) -> str:
        """Why it ended, once its replies have."""
        self._readers[1].join()
        code = self.process.wait() if isinstance(self.process, psutil.Popen) else 0
        last_words = self._errors[0].decode(errors="replace").strip() if self._errors else "no reason given"
        return f"the daemon for {self.name} died: " + (f"killed by signal {-code}" if code < 0 else last_words)

    def close(self) -> None:
        """Waits for its end."""
        for reader in self._readers:
            reader.join()
        for stream in self._streams:
            with suppress(OSError):
                stream.close()

    def _read_replies(self, replies: Replies) -> None:
        for line in self._streams[1]:
            replies.put((self.name, line))
        replies.put((self.name, b""))


class Daemons(dict[str, Daemon]):
    """By name. `replies` yields (name, line), and an empty line when that daemon is gone."""

    def __init__(self) -> None:
        self.replies = Replies()
        self._children: list[psutil.Popen] = []

    def start(self, names: list[str], method: str) -> None:
        try:
            if CAN_FORK and len(names) > 1:
                for first in range(0, len(names), _FORK_GROUP):
                    self._fork(names[first : first + _FORK_GROUP], method)
            else:
                for name in names:
                    self._spawn(name)
        except (OSError, psutil.Error) as error:
            raise UserError(f"cannot start {len(names)} daemons: {error}.") from error

    def _spawn(self, name: str) -> None:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._children.append(child := psutil.Popen([*_PYTHON, "wasn_spp.node_daemon.replay_daemon", name], **pipes))
        self[name] = Daemon(name, child, (child.stdin, child.stdout, child.stderr), self.replies)

    def _fork(self, names: list[str], method: str) -> None:
        pipes = [(os.pipe()[::-1], os.pipe(), os.pipe()) for _ in names]  # each as (our end, theirs)
        theirs = [[end for _, end in three] for three in pipes]
        streams = [list(map(open, [end for end, _ in three], ("wb", "rb", "rb"))) for three in pipes]
        passed = [end for ends in theirs for end in ends]
        command = [*_PYTHON, "wasn_spp.node_daemon.replay_fork", method, *(",".join(map(str, ends)) for ends in theirs)]
        parent = psutil.Popen(command, pass_fds=passed, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for end in passed:
            os.close(end)
        self._children.append(parent)
        with parent.stdout:
            pids = parent.stdout.readline().split()
        if len(pids) != len(names):
            parent.kill()
            raise OSError("the system refused more processes")
        for name, pid, own in zip(names, pids, streams, strict=True):
            self[name] = Daemon(name, psutil.Process(int(pid)), own, self.replies)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """They hold nothing worth saving, and may be frozen."""
        for daemon in self.values():
            with suppress(psutil.Error):
                daemon.process.kill()
        for daemon in self.values():
            daemon.close()
        for child in self._children:
            child.wait()
