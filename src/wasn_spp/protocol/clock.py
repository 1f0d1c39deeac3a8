"""Relating clocks by the messages, or the samples, that arrived soonest."""

from collections import deque
from math import inf

from wasn_spp.protocol.messages import MAX_SKEW

_BUCKET_S = 2.0  # holds about 30 arrivals, of which one is nearly undelayed
_BUCKETS = 30  # a minute: long enough for a slope to 10 ppm, short enough to follow a crystal that warms up
_SLOPE_BUCKETS = 5  # with fewer, a slope is more noise than drift
# Until there is a slope, a lag is taken to rise at least as fast as any real one. A line that is too steep rests on
# the latest punctual arrival; a line that is too flat would rest on the first, and fall ever further behind.
_FIRST_SLOPE = 4e-4
_STEP_S = 0.02  # a larger error is removed at once, a smaller one by halves


class Floor:
    """The line under (time, lag) points, where a lag is a clock offset plus a delay that is never negative.

    With a `tolerance_s`, the fit starts afresh when the lags move off the line by more than that.
    """

    def __init__(self, tolerance_s: float = inf) -> None:
        self._tolerance_s = tolerance_s
        self._points: deque[tuple[float, float]] = deque(maxlen=_BUCKETS)  # each bucket's lowest; the last is open
        self._closes = -inf
        self._line: tuple[float, float] | None = None  # slope and intercept from the closed buckets
        self._slope, self._fitted = _FIRST_SLOPE, False
        self.count = 0

    def add(self, time: float, lag: float) -> None:
        points = self._points
        if self._tolerance_s < inf and points:
            self._follow_step(time, lag)
        self.count += 1
        if time >= self._closes:
            points.append((time, lag))
            self._closes, self._line = time + _BUCKET_S, None
        elif lag - points[-1][1] < self._slope * (time - points[-1][0]):
            points[-1] = time, lag

    def _follow_step(self, time: float, lag: float) -> None:
        if lag < self.at(time) - self._tolerance_s:
            self._points.clear()
            self._closes = -inf
        elif time >= self._closes:
            last = list(self._points)[-2:]
            if all(low > self.at(when) + self._tolerance_s for when, low in last):
                self._points.clear()
                self._points.extend(last)

    def _fit(self) -> tuple[float, float]:
        """Of the lines under all closed buckets, the one nearest to them: the lower hull's edge at their mean time."""
        if self._line is None:
            closed = list(self._points)[:-1]
            if len(closed) >= _SLOPE_BUCKETS:
                hull: list[tuple[float, float]] = []
                for point in closed:
                    while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-1], point):
                        hull.pop()
                    hull.append(point)
                middle = sum(time for time, _ in closed) / len(closed)
                right = next(index for index, point in enumerate(hull) if point[0] > middle)
                self._slope, self._fitted = _limit(_slope(hull[right - 1], hull[right])), True
            self._line = self._slope, min((lag - self._slope * time for time, lag in closed), default=inf)
        return self._line

    @property
    def slope(self) -> float:
        """0 until it is known."""
        return self._fit()[0] * self._fitted

    def at(self, time: float) -> float:
        slope, intercept = self._fit()
        last_time, last_lag = self._points[-1]
        return min(intercept, last_lag - slope * last_time) + slope * time


def _slope(left: tuple[float, float], right: tuple[float, float]) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])


def _limit(skew: float) -> float:
    return max(-MAX_SKEW, min(MAX_SKEW, skew))


class NetworkClock:
    """Network time as a line over this device's own clock."""

    def __init__(self) -> None:
        self._now = self._time = 0.0
        self.skew = 0.0
        self.error_s = 0.0  # how far ahead it was at the last correction

    def time(self, now: float) -> float:
        return self._time + (now - self._now) * (1 + self.skew)

    def local(self, time: float) -> float:
        return self._now + (time - self._time) / (1 + self.skew)

    def set(self, now: float, time: float, skew: float = 0.0) -> None:
        self._now, self._time, self.skew, self.error_s = now, time, _limit(skew), 0.0

    def steer(self, now: float, time: float, skew: float) -> None:
        error_s = self.time(now) - time
        self.set(now, time + (error_s / 2 if abs(error_s) < _STEP_S else 0), skew)
        self.error_s = error_s
