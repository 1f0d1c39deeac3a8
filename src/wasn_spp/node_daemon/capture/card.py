"""PortAudio: listing the inputs, choosing one by name, and opening it in a format that it accepts."""

import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from wasn_spp.dsp.stft import HOP_S
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.toml_file import suggestion

PERIOD_S = HOP_S  # of deliveries; a sound server can hold audio back by up to this, which no clock shows
_COMMON_RATES = (48000, 44100)
_SERVER_CHANNELS = 32  # PulseAudio, PipeWire and ALSA's plugins claim at least this many, whatever is behind them
_LAYOUTS = (1, 2, 4, 6, 8)  # a sound server mixes the channels when it is asked for any other count


class Input(NamedTuple):
    number: int
    name: str
    channels: int
    rate: int  # the one it prefers
    is_default: bool

    @property
    def is_server(self) -> bool:
        return self.channels >= _SERVER_CHANNELS and "(hw:" not in self.name

    def choose_channels(self, wanted: Sequence[int] | None) -> tuple[int, ...]:
        chosen = tuple(wanted or range(1 if self.is_server else self.channels))
        if max(chosen) >= self.channels:
            raise UserError(f"channels includes {max(chosen)}, but {self.name!r} has only 0 to {self.channels - 1}.")
        return chosen


def portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError:
        raise UserError(
            "live capture needs PortAudio. Install it with `sudo apt install libportaudio2` (Debian, Ubuntu, "
            "Raspberry Pi OS) or `sudo dnf install portaudio` (Fedora)."
        ) from None
    return sounddevice


def rescan() -> None:
    """PortAudio lists devices only when it starts. This ends every open stream."""
    portaudio()._terminate()
    portaudio()._initialize()


def inputs() -> list[Input]:
    """Those of the default sound system only: Windows lists each microphone once for each of four."""
    system = portaudio().query_hostapis(portaudio().default.hostapi)
    default = system["default_input_device"]
    return [
        Input(d["index"], d["name"], d["max_input_channels"], round(d["default_samplerate"]), d["index"] == default)
        for d in map(portaudio().query_devices, system["devices"])
        if d["max_input_channels"]
    ]


def find_input(name: str | None) -> Input:
    """The input of exactly this name, or else the only one whose name contains it. None is the system's default."""
    known = inputs()
    if name is None:
        matches = [found for found in known if found.is_default] or known[:1]
    else:
        matches = [found for found in known if found.name.lower() == name.lower()]
        matches = matches or [found for found in known if name.lower() in found.name.lower()]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(f"input {name!r} could be {' or '.join(repr(m.name) for m in matches)}. Give more of its name.")
    busy = " A card that another program holds is not listed." if os.name == "posix" else ""
    if name is None or not known:
        raise UserError(f"there is no microphone. Plug one in; `node-daemon devices` lists them.{busy}")
    nearest = suggestion(name, [found.name for found in known])
    raise UserError(f"there is no input {name!r}.{nearest} `node-daemon devices` lists them.{busy}")


def open_stream(source: Input, channels: Sequence[int], rate: int, callback: Callable[..., None]) -> Any:
    """A running stream that has at least these channels, at `rate` if the card allows and else at one of its own."""
    needed = max(source.choose_channels(channels)) + 1
    count = next((layout for layout in _LAYOUTS if layout >= needed), needed) if source.is_server else source.channels
    for card_rate in dict.fromkeys([rate, source.rate, *_COMMON_RATES]):
        stream = None
        try:
            stream = portaudio().RawInputStream(
                device=source.number,
                channels=count,
                samplerate=card_rate,
                dtype="float32",
                blocksize=round(PERIOD_S * card_rate),
                latency="low",
                callback=callback,
            )
            stream.start()
            return stream
        except portaudio().PortAudioError as error:
            reason = error.args[0]
            if stream:
                stream.close()
    raise UserError(f"cannot open {source.name!r}: {reason}. Another program, or another node-daemon, may hold it.")
