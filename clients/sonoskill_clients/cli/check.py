"""`sonoskill check`."""

import statistics
import time

from sonoskill_clients.cli.options import DeviceOption, ModelsOption
from sonoskill_models.inference.device import Device

_TIMED_FRAME_COUNT = 60


def check_bundle(models: ModelsOption = None, device: DeviceOption = Device.AUTO) -> None:
    """Validate a bundle, and print its device, its agreement with the CPU, and its speed."""
    import numpy as np

    from sonoskill.frames import Frame
    from sonoskill.process_settings import tune_for_frames
    from sonoskill.tasks import HC, TASKS
    from sonoskill_models.inference.device_selection import CUDA_REQUIREMENTS
    from sonoskill_models.inference.models import Models
    from sonoskill_models.scorer import Scorer
    from sonoskill_models.simulation.geometry import Plane
    from sonoskill_models.simulation.phantom import Phantom
    from sonoskill_models.simulation.scan import SimulatedScan

    tune_for_frames()
    loaded_models = Models(models, device)
    selection = loaded_models.device_selection
    print(f"Models: {loaded_models.bundle.identity}")
    print(f"Device: {selection.device}")
    if selection.cpu_fallback_reason:
        print(f"  Not CUDA, because {selection.cpu_fallback_reason}. {CUDA_REQUIREMENTS}.")
    if selection.difference is not None:
        print(f"  Within {selection.difference:.1g} of the CPU, with TF32 off.")
    print(f"Skill predictor: {'present' if loaded_models.skill_predictors else 'none, so no acc'}")
    for task in filter(TASKS.__contains__, loaded_models.manifest.tasks):
        frame = Frame(0, 0, Phantom(task, 0).render_image(Plane()))
        task_score = Scorer(loaded_models).score(frame).score.tasks[task]
        print(f"{task.upper()} on the phantom's plane: {task_score}")

    phantom, scorer, times_ms = Phantom(HC.name, 0, width=1008), Scorer(loaded_models), []
    scan = SimulatedScan(
        phantom, np.random.default_rng(0), skill=1, duration_s=_TIMED_FRAME_COUNT / 30
    )
    for frame in list(scan.frames()):
        started_s = time.perf_counter()
        scorer.score(frame, scan.motion)
        times_ms.append(1000 * (time.perf_counter() - started_s))
    print(f"Speed: {statistics.median(times_ms):.1f} ms for a 1008x756 frame, on one thread")
