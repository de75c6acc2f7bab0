"""The scorer as a LitServe API for one image. `frameworks.py` runs it."""

import sys

import litserve
from fastapi import Request

from sonoskill.frames import Frame
from sonoskill.images import decode_image
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer


class ScoringApi(litserve.LitAPI):
    def setup(self, device: str) -> None:
        tune_for_frames()
        self.models = Models()

    def decode_request(self, request: Request) -> Frame:
        return Frame(0, 0, decode_image(request["video"].file.read()))

    def predict(self, frame: Frame) -> dict[str, object]:
        return Scorer(self.models).score(frame).score.model_dump()


if __name__ == "__main__":
    server = litserve.LitServer(ScoringApi(), accelerator="cpu")
    server.run("127.0.0.1", int(sys.argv[1]), log_level="error", generate_client_file=False)
