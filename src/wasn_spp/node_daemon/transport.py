"""ZeroMQ, always under CURVE: one ROUTER for whoever connects, and one DEALER for each address that is dialled."""

import logging
import socket
import time
from collections import Counter, deque
from contextlib import suppress
from functools import cache
from hmac import compare_digest
from math import ceil, inf

import zmq
from zmq.utils import z85

from wasn_spp.errors import UserError
from wasn_spp.node_daemon.events import Received
from wasn_spp.protocol.doubling import SECOND
from wasn_spp.protocol.messages import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_INBOUND = "#"  # starts the name of a link that the other side made
_QUEUE = 64  # messages held for one link: about 3 s of results for a subscriber that stalls
_BURST = 64  # rounds of reading before the caller gets its turn
_GOODBYE_MS = 100
_KEY_WARNING_S = 60.0
_DONTWAIT = int(zmq.DONTWAIT)  # arithmetic on the enums themselves is slow
_RCVMORE, _MORE = int(zmq.RCVMORE), int(zmq.DONTWAIT | zmq.SNDMORE)


@cache
def _key_pair(secret: bytes) -> tuple[bytes, bytes]:
    """(public, secret) in Z85. All members use this one pair, as server and as client."""
    return zmq.curve_public(z85.encode(secret)), z85.encode(secret)


def secure_server(server: zmq.Socket, secret: bytes) -> None:
    """For a socket of `Transport.context`, whose ZAP handler admits only holders of the key."""
    server.curve_publickey, server.curve_secretkey = _key_pair(secret)
    server.curve_server = True
    server.zap_domain = b"wasn-spp"
    server.maxmsgsize = MAX_MESSAGE_BYTES
    server.linger = 0


def _client(context: zmq.Context, secret: bytes, kind: int) -> zmq.Socket:
    client = context.socket(kind)
    client.curve_publickey, client.curve_secretkey = _key_pair(secret)
    client.curve_serverkey = _key_pair(secret)[0]
    client.linger = 0
    return client


def connect(context: zmq.Context, endpoint: str, secret: bytes, kind: int = zmq.DEALER) -> zmq.Socket:
    """A subscriber's socket. It can be written to once the handshake has succeeded."""
    client = _client(context, secret, kind)
    client.immediate = True
    client.connect(endpoint)
    return client


class Transport:
    """Never blocks, but in `receive`. What a link has no room for is dropped and counted, unless `lossless`."""

    def __init__(self, secret: bytes, bind: str = "tcp://127.0.0.1:*", lossless: bool = False) -> None:
        self._secret, self._lossless = secret, lossless
        self.dropped: Counter[str] = Counter()
        self.context = zmq.Context()
        self._poller = zmq.Poller()
        self._dealers: dict[str, zmq.Socket] = {}
        self._links: dict[zmq.Socket, str] = {}
        self.backlog: deque[tuple[str, bytes]] = deque()  # lossless: waiting for room
        self._warned = -inf

        self._bell, self._bell_pull = socket.socketpair()
        self._bell.setblocking(False)
        self._bell_pull.setblocking(False)
        self._zap = self.context.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        self._router = self.context.socket(zmq.ROUTER)
        secure_server(self._router, secret)
        self._tune(self._router)
        self._router.router_mandatory = True
        self._router.sndhwm = _QUEUE
        self._refusals = self._router.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        )
        for each in (self._bell.fileno(), self._zap, self._router, self._refusals):
            self._poller.register(each, zmq.POLLIN)
        try:
            self._router.bind(bind)
        except zmq.ZMQError as error:
            self.close()
            hint = "Is another daemon running? Choose another --port." if error.errno == zmq.EADDRINUSE else ""
            raise UserError(f"cannot listen on {bind}: {zmq.strerror(error.errno or 0)}. {hint}".strip()) from None
        self.endpoint = self._router.getsockopt_string(zmq.LAST_ENDPOINT)
        self.port = int(self.endpoint.rpartition(":")[2])

    def _tune(self, each: zmq.Socket) -> None:
        if not self._lossless:
            each.tcp_maxrt = 1500  # ms; a new connection recovers sooner than one that has backed off
            each.connect_timeout = 1000
            each.reconnect_ivl = 250

    def _dial(self, endpoint: str) -> zmq.Socket:
        dealer = _client(self.context, self._secret, zmq.DEALER)
        self._tune(dealer)
        dealer.sndhwm = 0 if self._lossless else _QUEUE
        dealer.maxmsgsize = MAX_MESSAGE_BYTES
        with suppress(zmq.ZMQError):  # an address that ZeroMQ cannot use is one that never answers
            dealer.connect(endpoint.removesuffix(SECOND))
        self._dealers[endpoint], self._links[dealer] = dealer, endpoint
        self._poller.register(dealer, zmq.POLLIN)
        return dealer

    def hang_up(self, endpoint: str) -> None:
        if dealer := self._dealers.pop(endpoint, None):
            self._poller.unregister(dealer)
            del self._links[dealer]
            dealer.close(_GOODBYE_MS)

    def send(self, link: str, payload: bytes) -> None:
        if self.backlog or not self._try_send(link, payload):
            if self._lossless:
                self.backlog.append((link, payload))
            else:
                self.dropped["unsent"] += 1

    def _try_send(self, link: str, payload: bytes) -> bool:
        """False if the link has no room."""
        inbound = link.startswith(_INBOUND)
        sender = self._router if inbound else self._dealers.get(link) or self._dial(link)
        try:
            if inbound:
                sender.send(bytes.fromhex(link[1:]), _MORE)
            sender.send(payload, _DONTWAIT)
        except zmq.Again:
            return False
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            self.dropped["unsent"] += 1
        return True

    def ring(self) -> None:
        """Cut `receive` short. Safe in any thread or signal handler."""
        with suppress(OSError):
            self._bell_pull.send(b"!")

    def receive(self, timeout_s: float) -> list[Received]:
        """Whatever has come, waiting at most `timeout_s` for the first sign of it."""
        while self.backlog and self._try_send(*self.backlog[0]):
            self.backlog.popleft()
            timeout_s = 0
        received, timeout_ms = [], max(ceil(1000 * timeout_s), 0)
        for _ in range(_BURST):
            if not (ready := self._poller.poll(timeout_ms)):
                break
            timeout_ms = 0
            for each, _ in ready:
                if each is self._router:
                    received.append(self._receive_inbound())
                elif each in self._links:
                    received.append(Received(self._links[each], each.recv(_DONTWAIT)))
                elif each is self._zap:
                    self._authorise(each.recv_multipart())
                elif each is self._refusals:
                    each.recv_multipart()
                    self._warn_of_key()
                else:
                    self._bell.recv(4096)
            if len(ready) == 1 and ready[0][0] is not self._router:  # seldom more is waiting, and the next call sees it
                break
        return received

    def _receive_inbound(self) -> Received:
        """A message of several frames comes out empty, and so is counted as malformed."""
        link, payload = self._router.recv(_DONTWAIT), self._router.recv(_DONTWAIT)
        while self._router.get(_RCVMORE):
            self._router.recv(_DONTWAIT)
            payload = b""
        return Received(_INBOUND + link.hex(), payload)

    def _authorise(self, request: list[bytes]) -> None:
        """ZAP (ZeroMQ RFC 27). CURVE alone would admit anyone who knows the public key."""
        version, request_id, *_, mechanism, client_key = request
        admitted = mechanism == b"CURVE" and compare_digest(z85.encode(client_key), _key_pair(self._secret)[0])
        self._zap.send_multipart([version, request_id, b"200" if admitted else b"400", b"", b"", b""])

    def _warn_of_key(self) -> None:
        self.dropped["key"] += 1
        if time.monotonic() > self._warned + _KEY_WARNING_S:
            self._warned = time.monotonic()
            log.warning("refused a device or subscriber whose network key did not match")

    def close(self) -> None:
        if not self.context.closed:
            self._router.disable_monitor()
            self.context.destroy(_GOODBYE_MS)
            self._bell.close()
            self._bell_pull.close()
