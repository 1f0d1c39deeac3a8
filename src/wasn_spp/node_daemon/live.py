"""The live driver: a node between a microphone and the room's network, until SIGTERM or Ctrl-C."""

import logging
import os
import signal
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from wasn_spp.dsp.trained import model_hash
from wasn_spp.errors import UserError
from wasn_spp.node_daemon import methods
from wasn_spp.node_daemon.capture.microphone import Microphone
from wasn_spp.node_daemon.config import Config
from wasn_spp.node_daemon.discovery import interface_fault
from wasn_spp.node_daemon.events import Condition, Peers, Settings
from wasn_spp.node_daemon.keys import NetworkKey
from wasn_spp.node_daemon.live_method import LiveMethod
from wasn_spp.node_daemon.local_frames import FramePublisher
from wasn_spp.node_daemon.loop import Daemon
from wasn_spp.node_daemon.methods.base import Setup
from wasn_spp.node_daemon.peers import PeerFinder
from wasn_spp.node_daemon.ports import endpoint
from wasn_spp.node_daemon.record import Recorder
from wasn_spp.node_daemon.transport import Transport

_CLOCK = time.perf_counter  # on Windows before Python 3.13, time.monotonic moves in steps of 16 ms
_REVIEW_S = 0.25
_ALONE_S = 2.0  # after a start, before being alone is worth a word
_REPEAT_S = 600.0  # a fault that comes and goes is logged this often

log = logging.getLogger(__name__)


def serve(config: Config, key: NetworkKey) -> None:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as stack:
        transport = stack.enter_context(closing(_listen(config, key)))
        microphone = Microphone(config.input, config.channels, config.sample_rate, _CLOCK)
        stack.callback(_close_or_exit, microphone)
        device = _Device(config, key, microphone, stack)
        while True:
            with closing(transport):
                device.run(transport, stopping)
            if stopping.is_set():
                break
            transport = _listen(config, key)  # the device has another name now
    log.info("stopped")


def _listen(config: Config, key: NetworkKey) -> Transport:
    return Transport(key.secret, endpoint("*", config.port))


def _close_or_exit(microphone: Microphone) -> None:
    if not microphone.close():
        log.warning("stopped without closing the microphone: the sound system does not answer")
        os._exit(0)


class _Device:
    """The loop's thread runs the node. A second thread tells it of addresses and faults."""

    def __init__(self, config: Config, key: NetworkKey, microphone: Microphone, stack: ExitStack) -> None:
        self._config, self._key, self._microphone = config, key, microphone
        rate, channels = config.sample_rate, len(microphone.channels)
        options = methods.settings(config.method, config.options)
        self._model = model_hash() + (f", options {zlib.crc32(repr(options).encode()):08x}" if options else "")
        try:
            self._positions = config.positions(channels)
        except ValueError as error:
            raise UserError(f"{error}. Choose the channels with `channels`.") from None
        self._recorder = None
        if config.record:
            kept = config.model_dump(include={"mic_spacing", "mic_positions", "talker"}, exclude_none=True)
            self._recorder = stack.enter_context(closing(Recorder(config.record, config.name, rate, channels, kept)))
            microphone.on_read = self._recorder.add
        self._finder = stack.enter_context(closing(PeerFinder(config, key)))
        self._logged: dict[str, float] = {}

        heard = f'"{microphone.input.name}", channels {list(microphone.channels)} at {microphone.card_rate:.0f} Hz'
        log.info("%s of network %s is on port %d, and hears %s", config.name, key.network, config.port, heard)
        if microphone.input.is_server:
            log.info("that is a sound server, which may switch to another microphone if this one is unplugged")

    def _create(self, name: str, frames: FramePublisher | None) -> LiveMethod:
        config, channels = self._config, len(self._microphone.channels)
        setup = Setup(name, config.sample_rate, channels, self._positions, config.talkers, config.options)
        settings = Settings(
            name,
            config.sample_rate,
            config.method,
            self._model,
            consensus=config.consensus,
            iterations=config.iterations,
            neighbours=config.neighbours,
            pins={name: config.talker} if config.talker else {},
        )
        return LiveMethod(settings, methods.create(config.method, setup), frames)

    def run(self, transport: Transport, stopping: threading.Event) -> None:
        """Until `stopping`, or until this device has to take another name."""
        config, ended = self._config, threading.Event()
        frames = FramePublisher(transport.context, self._key, config.port) if config.local_frames else None
        daemon = Daemon(self._create(self._finder.name, frames).node, transport, clock=_CLOCK, card=self._microphone)
        self._microphone.on_ready = transport.ring
        with closing(daemon), ThreadPoolExecutor(1, "review") as pool:
            review = pool.submit(self._review, daemon, ended)
            try:
                daemon.run(until=lambda: stopping.is_set() or review.done())
            finally:
                ended.set()
            review.result()

    def _review(self, daemon: Daemon, ended: threading.Event) -> None:
        began = time.monotonic()
        addresses: dict[str, str] = {}
        faults: list[str] = []
        while not ended.is_set() and self._finder.name == daemon.node.settings.name:
            now = time.monotonic()
            self._finder.settle_name()
            if addresses != (addresses := self._finder.addresses()):
                daemon.post(Peers(addresses))
            alone = now > began + _ALONE_S and not daemon.node.member.neighbours
            if faults != (current := self._faults(alone)):
                for index in range(max(len(faults), len(current))):
                    daemon.post(Condition(f"device {index}", current[index] if index < len(current) else ""))
                self._log(now, [fault for fault in current if fault not in faults])
                faults = current
            ended.wait(_REVIEW_S)

    def _faults(self, alone: bool) -> list[str]:
        faults = [*self._microphone.faults, *self._finder.faults(), self._recorder.fault if self._recorder else ""]
        if alone:
            faults += [interface_fault(self._config.interface), self._finder.advice()]
        return [fault for fault in faults if fault]

    def _log(self, now: float, faults: list[str]) -> None:
        self._logged = {fault: when for fault, when in self._logged.items() if now < when + _REPEAT_S}
        for fault in faults:
            if fault not in self._logged:
                self._logged[fault] = now
                log.warning("%s", fault)
