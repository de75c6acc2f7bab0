"""The scorer as a Ray Serve deployment, one replica for each core. `frameworks.py` runs it."""

import asyncio
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import ray
from fastapi import FastAPI, WebSocket
from ray import serve

from sonoskill.frames import unpack_frame
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer


def create_app() -> FastAPI:
    """Create one replica's app, with a health route and a frames WebSocket."""
    tune_for_frames()
    app, models, executor = FastAPI(), Models(), ThreadPoolExecutor(1)

    @app.get("/health")
    def get_health() -> str:
        return "ready"

    @app.websocket("/v1/rooms/{room}/frames")
    async def score_frames(socket: WebSocket) -> None:
        await socket.accept()
        scorer, loop = Scorer(models), asyncio.get_running_loop()
        async for message in socket.iter_bytes():
            result = await loop.run_in_executor(executor, scorer.score, unpack_frame(message))
            await socket.send_text(result.score.model_dump_json())

    return app


if __name__ == "__main__":
    ray.init(sys.argv[2], log_to_driver=False)
    serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
    logging_config = {"enable_access_log": False}
    options = serve.deployment(
        num_replicas=2, max_ongoing_requests=100, logging_config=logging_config
    )
    serve.run(options(serve.ingress(create_app)(type("Scoring", (), {}))).bind())
    signal.pause()
