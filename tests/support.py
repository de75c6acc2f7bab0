"""Images, clips and servers that the tests share. All sockets are on loopback."""

import functools
import json
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager

import av
import cv2
import numpy as np
import onnx

from local_services import SONOSKILL
from sonoskill.frames import Frame
from sonoskill.images import to_grey
from sonoskill.motion import Motion
from sonoskill_clients.cli.options import OVERLAY
from sonoskill_models.scorer import Scorer
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.screens import PATIENT_NAME, draw_text
from sonoskill_server.server import Server
from sonoskill_server.settings import load_settings


@functools.cache
def get_phantom(task="hc", width=480):
    return Phantom(task, 7, width=width)


@functools.cache
def render_section(task="hc", offset_mm=0.0, width=480):
    return get_phantom(task, width).render_image(Plane(np.array([0, 0, offset_mm])))


def add_speckle_noise(image, seed):
    """Return `image` with multiplicative noise from `seed`, as a live frame of a static probe."""
    noise = np.random.default_rng(seed).normal(1, 0.09, (60, 80)).astype(np.float32)
    return cv2.convertScaleAbs(image * cv2.resize(noise, image.shape[::-1]))


def create_video(*scenes):
    """Return 30 Hz frames from `scenes`, each (image, count) or (image, count, is_live)."""
    frames = []
    for image, count, *is_live in scenes:
        for _ in range(count):
            number = len(frames)
            pixels = add_speckle_noise(image, number) if all(is_live) else image
            frames.append(Frame(number, number / 30, pixels))
    return frames


def render_search(*offsets_mm, task="hc", frames=20):
    """Return `frames` live images of `task`'s phantom at each of `offsets_mm` from the plane."""
    return [
        frame.pixels
        for frame in create_video(*((render_section(task, mm), frames) for mm in offsets_mm))
    ]


def freeze_last_image(images):
    return create_frames(images + images[-1:] * 20)


def create_cine_scroll():
    """Return frames that cross the plane, freeze beyond it, and scroll back to frame 25."""
    images = render_search(-15.0, 0.0, 13.0)
    return create_frames(images + images[-1:] * 20 + images[25:26] * 5)


def create_frames(images, start_s=0):
    return [Frame(number, start_s + number / 30, pixels) for number, pixels in enumerate(images)]


def zoom_image(image, factor):
    height, width = image.shape[:2]
    affine = cv2.getRotationMatrix2D((0.48 * width, 0.5 * height), 0, factor)
    return cv2.warpAffine(image, affine, (width, height))


def score_frames(models, frames, setup=None, motion=None):
    """Return the scores and the attempts of `frames`."""
    scorer = Scorer(models, setup)
    results = [scorer.score(frame, motion or Motion()) for frame in frames]
    attempts = [attempt for result in results for attempt in result.attempts]
    return [result.score for result in results], attempts + scorer.finish()


def contains_name(pixels, scale=0.8):
    """Return whether `pixels` contains either half of `PATIENT_NAME`, drawn at the font `scale`."""
    letters = np.zeros((round(34 * scale), round(400 * scale)), np.uint8)
    draw_text(letters, PATIENT_NAME, 0, round(25 * scale), scale=scale)
    padded = cv2.copyMakeBorder(to_grey(pixels), 40, 40, 200, 200, cv2.BORDER_REPLICATE)
    halves = np.array_split(letters[:, : cv2.boundingRect(letters)[2]], 2, axis=1)
    matches = (cv2.matchTemplate(padded, half, cv2.TM_CCOEFF_NORMED) for half in halves)
    return any(np.abs(match).max() > 0.62 for match in matches)


def add_custom_tasks(bundle):
    """Add a segment task and a task with no shape to `bundle`, a copy of the default bundle."""
    (bundle / "task.int8.onnx").unlink()
    model = onnx.load(bundle / "task.onnx")
    added = onnx.parser.parse_graph(
        """added (float[batch, 3] probability) => (float[batch] "bone.probability",
            float[batch, 4] "bone.ends", float[batch] "spine.probability") {
            head = Constant <value = int64 {0}> ()
            trunk = Constant <value = int64 {1}> ()
            "bone.probability" = Gather <axis = 1> (probability, head)
            "spine.probability" = Gather <axis = 1> (probability, trunk)
            "bone.ends" = Constant <value = float[1, 4] {90, 100, 210, 150}> ()
        }"""
    )
    model.graph.node.extend(added.node)
    model.graph.output.extend(added.output)
    onnx.save(model, bundle / "task.onnx")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["tasks"] |= {"bone": {"title": "Shin <b>", "shape": "segment"}, "spine": {}}
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    return bundle


def classify_brightness(image):
    return {"hc": 0.9, "lips": float(image.mean() > 5)}


def write_external_bundle(directory, classes=(1,), **changes):
    """Write into `directory` an external classifier that flags any bright image as HC."""
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]>
        guest (float[1, 3, 32, 32] image) => (float[1, 2] logits) {
            mean = ReduceMean <keepdims = 0> (image)
            weights = Constant <value = float[1, 2] {0, 30}> ()
            logits = Mul (mean, weights)
        }"""
    )
    directory.mkdir(exist_ok=True)
    onnx.save(model, directory / "guest.onnx")
    spec = {"file": "guest.onnx", "width": 32, "height": 32, "channels": 3, "activation": "softmax"}
    manifest = {
        "format_version": 2,
        "classifier": spec | changes,
        "tasks": {"hc": {"classes": classes}},
    }
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory


def write_video(path, images, codec="ffv1", pixel_format="gray", times_ms=None, **settings):
    with av.open(path, "w", options=settings.pop("container", {})) as container:
        stream = container.add_stream(codec, 30)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for number, pixels in enumerate(images):
            frame = av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "bgr24")
            if times_ms:
                frame.pts, frame.time_base = times_ms[number], settings["time_base"]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def run_cli(*arguments, status=0, **options):
    process = subprocess.run(
        [*SONOSKILL, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
    )
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def wait_until(condition, timeout_s=20):
    """Poll `condition` and return its first true value. Fail after `timeout_s` seconds."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"the condition is still false after {timeout_s} s"
        time.sleep(0.02)
    return value


@contextmanager
def run_test_server(default_room=None, grabber=None, **options):
    """Run a real server on free ports, in a thread, with its own data directory by default."""
    with tempfile.TemporaryDirectory() as data_directory:
        options = {"port": 0, "data": data_directory, **options}
        settings = load_settings(None, options, {"osc_port": 0, **(default_room or {})})
        ready = threading.Event()
        server = Server(settings, overlay=OVERLAY, grabber=grabber, on_ready=lambda _: ready.set())
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            assert ready.wait(30)
            yield server
        finally:
            server.should_exit = True
            thread.join()
