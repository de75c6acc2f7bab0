"""A room's source for tests, which sends images one at a time on one clock."""

from contextlib import ExitStack

from sonoskill import Client, Frame
from support import wait_until


class FakeScanner(ExitStack):
    def __init__(self, server, setup=None, room="default"):
        super().__init__()
        self.client, self._setup = Client(server.url, room=room), setup
        self._frame_count, self._time_s = 0, 0.0
        self.source = self.enter_context(self.client.source(setup))

    def show_images(self, images, interval_s=1 / 30, framing=None):
        """Send `images`, and return their scores."""
        scores = []
        for pixels in images:
            frame = Frame(self._frame_count, self._time_s, pixels, framing)
            scores.append(self.source.score(frame))
            self._frame_count, self._time_s = self._frame_count + 1, self._time_s + interval_s
        return scores

    def freeze_image(self, image):
        """Repeat `image` for long enough to be frozen, and return the scores."""
        return self.show_images([image] * 4, interval_s=0.2)

    def reconnect(self):
        self.close()
        wait_until(lambda: not self.client.status().source)
        self.source = self.enter_context(self.client.source(self._setup))
