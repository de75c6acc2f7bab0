"""A typed client for one room."""

import json
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpx2
from websockets import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from sonoskill.calibration import CheckResult
from sonoskill.clips import ClipMetadata, Setup
from sonoskill.errors import InputError
from sonoskill.frames import Frame, pack_frame
from sonoskill.framing import Framing
from sonoskill.messages import (
    DEFAULT_ROOM,
    Attempt,
    EndOfVideoMessage,
    ErrorMessage,
    FramingMessage,
    Message,
    RoomStatus,
    Score,
    parse_message,
)
from sonoskill.record import ScanRecord
from sonoskill.room_check import Caliper

DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT_S = 10
_Response = TypeVar("_Response", RoomStatus, ScanRecord, CheckResult)


class ServiceError(ConnectionError):
    """The service cannot be reached, or has closed the connection."""


class Source:
    """Send one frame at a time and wait for its score, so that none is ever dropped."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self.attempts: list[Attempt] = []
        """The attempts that have ended so far."""
        self._framing: Framing | None = None

    def score(self, frame: Frame, *, jpeg_quality: int | None = None) -> Score:
        """Send `frame`, losslessly unless `jpeg_quality` is given, and return its score.

        Raise `InputError` if the service rejects the frame; the next frame may still be sent. Raise
        `ServiceError` if the connection is lost.
        """
        messages: list[bytes | str] = [pack_frame(frame, jpeg_quality=jpeg_quality)]
        if frame.framing != self._framing:
            self._framing = frame.framing
            messages.insert(0, FramingMessage(framing=frame.framing).model_dump_json())
        reply = self._send_and_receive(*messages)
        assert isinstance(reply, Score)
        return reply

    def finish(self) -> list[Attempt]:
        """End the video, and return all its attempts."""
        self._framing = None
        self._send_and_receive(EndOfVideoMessage().model_dump_json())
        return self.attempts

    def _send_and_receive(self, *messages: bytes | str) -> Score | RoomStatus:
        try:
            with suppress(ConnectionClosed):  # The service's error message may still be unread.
                for message in messages:
                    self._socket.send(message)
            while isinstance(reply := parse_message(self._socket.recv(_TIMEOUT_S)), Attempt):
                self.attempts.append(reply)
        except (WebSocketException, OSError) as error:
            raise ServiceError("the connection to the service was lost") from error
        if isinstance(reply, ErrorMessage):
            raise InputError(reply.error)
        assert isinstance(reply, Score | RoomStatus)
        return reply


class Client:
    """One room of a service.

    >>> with Client("http://127.0.0.1:8000", room="default").source() as source:
    ...     score = source.score(Frame(0, 0.0, pixels))

    A service that cannot be reached is a `ServiceError`, and a rejected request an `InputError`.
    Proxy variables are ignored: a scan must not leave the network by accident.
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, room: str = DEFAULT_ROOM, token: str | None = None
    ) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            _ = parts.port
        except ValueError as error:
            raise InputError(f"'{url}' is not a URL: {error}") from error
        if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname:
            raise InputError(f"'{url}' is not a URL like {DEFAULT_URL}")
        self.host = parts.hostname
        self._secure = "s" * (parts.scheme in ("https", "wss"))
        self._service = f"{parts.netloc}{parts.path.rstrip('/')}"
        self._room = f"{self._service}/v1/rooms/{quote(room, safe='')}"
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def status(self) -> RoomStatus:
        """Return the status of the room's source, IMU and scan."""
        return self._send_request("", None, RoomStatus)

    def record(self) -> ScanRecord:
        """Return the record of the room's current scan so far."""
        return self._send_request("/scan", None, ScanRecord)

    def new_scan(
        self,
        *,
        operator: str | None = None,
        subject: str | None = None,
        gestational_age_weeks: float | str | None = None,
        record: bool = False,
    ) -> RoomStatus:
        """Clear the previous patient's data, start a new scan, and return the room's status.

        `operator` is the operator's code. `subject` is stored only as a pseudonym.
        `gestational_age_weeks` is a number or text such as "20w3d". With `record`, the scan is
        recorded.
        """
        identifiers = {"operator": operator, "subject": subject}
        fields = identifiers | {"gestational_age_weeks": gestational_age_weeks, "record": record}
        return self._send_request("/scan", fields, RoomStatus)

    def end_scan(self) -> RoomStatus:
        """End the scan's attempts and its recording."""
        return self._send_request("/scan/end", {}, RoomStatus)

    def check_millimetres(self, hc_mm: float) -> CheckResult:
        """Confirm the room's millimetres with the scanner's `hc_mm` for the frozen head."""
        return self._send_request("/calibration", {"hc_mm": hc_mm}, CheckResult)

    def check_caliper(self, caliper: Caliper) -> CheckResult:
        """Confirm or correct the room's millimetres with a level `caliper` on the frozen frame."""
        return self._send_request("/calibration", {"caliper": caliper.model_dump()}, CheckResult)

    @contextmanager
    def source(self, setup: Setup | None = None, *, simulated: bool = False) -> Iterator[Source]:
        """Become the room's source of frames.

        The scan counts as simulated if `simulated`, or if `setup` is a simulated clip's `info`.
        """
        setup = setup or Setup()
        simulated |= isinstance(setup, ClipMetadata) and setup.simulated is not None
        parameters = setup.model_dump(
            include=Setup.model_fields.keys() - {"ruling", "lettering"},
            exclude_defaults=True,
            mode="json",
        )
        parameters |= {
            name: ",".join(map(str, v)) for name, v in parameters.items() if isinstance(v, list)
        }
        parameters |= {"simulated": True} if simulated else {}
        with self._open_socket(f"/frames?{urlencode(parameters)}") as socket:
            yield Source(socket)

    @contextmanager
    def viewer(self) -> Iterator[Iterator[Message]]:
        """Yield an iterator of the room's messages, starting with its status."""
        with self._open_socket("/scores") as socket:
            yield map(parse_message, socket)

    def _open_socket(self, path: str) -> ClientConnection:
        try:
            return connect(
                f"ws{self._secure}://{self._room}{path}",
                additional_headers=self._headers,
                compression=None,
                proxy=None,
                close_timeout=1,
            )
        except InvalidStatus as error:
            self.status()  # Over HTTP, a rejection comes with its reason.
            raise ServiceError(f"{self._service} rejected the connection: {error}") from error
        except (WebSocketException, OSError) as error:
            raise ServiceError(f"cannot reach {self._service}: {error}") from error

    def _send_request(self, path: str, body: object, response_type: type[_Response]) -> _Response:
        try:
            response = httpx2.request(
                "GET" if body is None else "POST",
                f"http{self._secure}://{self._room}{path}",
                content=None if body is None else json.dumps(body),
                headers={**self._headers, "Content-Type": "application/json"},
                timeout=_TIMEOUT_S,
                trust_env=False,
                # The same trust store as the WebSocket's: `trust_env` also disables SSL_CERT_FILE.
                verify=ssl.create_default_context(),
            )
            reply = (response_type if response.is_success else ErrorMessage).model_validate_json(
                response.content
            )
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            raise ServiceError(f"cannot reach {self._service}: {error}") from error
        except ValueError as error:
            raise ServiceError(f"{self._service} is not a sonoskill service") from error
        if isinstance(reply, ErrorMessage):
            raise InputError(reply.error)
        return reply
