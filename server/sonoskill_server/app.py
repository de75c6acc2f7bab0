"""The FastAPI application."""

import mimetypes
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse
from starlette.staticfiles import StaticFiles

from sonoskill.errors import InputError, format_validation_error
from sonoskill.messages import ErrorMessage
from sonoskill_models.assessment.reports.rendering import render_page
from sonoskill_models.inference.device import Device
from sonoskill_server.access import AccessControlMiddleware, create_error_response
from sonoskill_server.rest import create_history_router, create_room_router, create_scan_router
from sonoskill_server.service import Service
from sonoskill_server.uploads.limits import UploadLimitMiddleware
from sonoskill_server.uploads.routes import create_upload_router
from sonoskill_server.websocket_routes import create_websocket_router

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
"""On Windows, `mimetypes` reads the registry, whose types a browser may reject."""


class Health(BaseModel):
    status: Literal["ready", "degraded"]
    problems: list[str]
    """A message for a local grabber that delivers no frames, and for an unusable history."""
    device: Device
    """Where the models really run."""
    bundle: str
    version: str


def create_app(service: Service, overlay: Path | None = None) -> FastAPI:
    """Return the application for a `service` that the caller runs. `overlay` is served at `/`."""
    app = FastAPI(
        title="sonoskill",
        summary="Fetal ultrasound frame quality and operator skill. Research use only.",
        version=version("sonoskill"),
        docs_url=None,
        redoc_url=None,
        responses={
            "4XX": {"model": ErrorMessage, "description": "The request is rejected"},
            422: {"model": ErrorMessage, "description": "The input cannot be used"},
        },
    )

    @app.get("/healthz", responses={503: {"model": Health, "description": "It is degraded"}})
    async def get_health(response: Response) -> Health:
        """Report the service's health. It responds once the models are loaded and warm."""
        problems = await service.list_problems()
        response.status_code = 503 if problems else 200
        return Health(
            status="degraded" if problems else "ready",
            problems=problems,
            device=service.models.device,
            bundle=service.models.bundle.identity,
            version=app.version,
        )

    @app.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(InputError)
    async def handle_input_error(_: Request, error: InputError) -> Response:
        return create_error_response(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return create_error_response(422, format_validation_error(error))

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        return create_error_response(error.status_code, error.detail, dict(error.headers or {}))

    @app.get("/docs", include_in_schema=False)
    async def get_docs() -> Response:
        return HTMLResponse(render_page("api.html", api=app.openapi()))

    for create_router in (
        create_room_router,
        create_scan_router,
        create_history_router,
        create_websocket_router,
        create_upload_router,
    ):
        app.include_router(create_router(service))
    if overlay:
        for suffix, media_type in _MEDIA_TYPES.items():
            mimetypes.add_type(media_type, suffix)
        app.mount("/overlay", StaticFiles(directory=overlay))

        @app.get("/", include_in_schema=False)
        async def get_page() -> Response:
            return FileResponse(overlay / "index.html")

    app.add_middleware(UploadLimitMiddleware, max_upload_mb=service.settings.max_upload_mb)
    app.add_middleware(AccessControlMiddleware, settings=service.settings)
    return app
