"""How well `sonoskill audit` finds the planes in the whole exams of validation patients.

    python benchmarks/exam_audit.py DATA WORK_DIRECTORY [AUDIT_OPTION...]

It copies the validation stills of FETAL_PLANES_DB into an archive with a roster of their real
operators and scanners, runs the audit, and compares `exams.csv` with the published plane labels.
Two kinds of exam are rare in the data, so it also makes them from each patient's own stills: one
of the cerebellar views alone, and one of the other anatomy alone.
The reports on the whole exams stay in WORK_DIRECTORY/whole-audit.
"""

import resource
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from local_services import SONOSKILL
from sonoskill.csv_io import write_rows
from sonoskill_models.assessment.audit.rates import compute_wilson_interval
from sonoskill_models.training.samples.dataset_files import read_rows

_CEREBELLAR = "Trans-cerebellum"
_PLANE_TASKS = {
    "Trans-thalamic": "hc",
    "Trans-ventricular": "hc",
    "Fetal abdomen": "ac",
    "Fetal femur": "fl",
}
_OTHER_ANATOMY = ("Fetal thorax", "Maternal cervix", "Other")


class LabelledStill(NamedTuple):
    path: Path
    label: str
    operator: str
    scanner: str


type Exams = dict[str, list[LabelledStill]]


def load_validation_exams(data_directory: Path) -> Exams:
    """Return the stills of each validation patient of FETAL_PLANES_DB."""
    split_rows = read_rows(data_directory / "split.csv")
    names = {row["image"] for row in split_rows if row["split"] == "validation"}
    paths = {path.stem: path for path in (data_directory / "fetal_planes/Images").iterdir()}
    exams = defaultdict(list)
    for row in read_rows(data_directory / "fetal_planes/FETAL_PLANES_DB_data.csv", ";"):
        if (name := row["Image_name"]) in names:
            label = row["Brain_plane"] if row["Brain_plane"].startswith("Trans") else row["Plane"]
            operator = "" if row["Operator"] == "Other" else row["Operator"]
            still = LabelledStill(paths[name], label, operator, row["US_Machine"])
            exams[row["Patient_num"]].append(still)
    return exams


def run_audit(exams: Exams, archive: Path, options: Sequence[str]) -> dict[tuple[str, str], str]:
    """Audit a new `archive` of `exams`, and return the status of each exam and task."""
    roster_rows = [["path", "operator", "subject", "scanner"]]
    for name, stills in exams.items():
        (archive / name).mkdir(parents=True, exist_ok=True)
        for still in stills:
            path = f"{name}/{still.path.stem}.png"
            if not (archive / path).exists():
                Image.open(still.path).save(archive / path, compress_level=1)
            roster_rows.append([path, still.operator, name, still.scanner])
    with (roster := archive.with_suffix(".csv")).open("w", encoding="utf-8") as file:
        write_rows(file, roster_rows)
    output = f"{archive}-audit"
    command = [*SONOSKILL, "audit", str(archive), "--roster", str(roster), "--out", output]
    subprocess.run([*command, *options], check=True)
    clip_rows = read_rows(Path(f"{output}-private/clips.csv"))
    names = {row["exam"]: row["path"].partition("/")[0] for row in clip_rows}
    exam_rows = read_rows(Path(output, "exams.csv"))
    return {(names[row["exam"]], row["task"]): row["status"] for row in exam_rows}


def print_rate(title: str, outcomes: Iterable[bool]) -> None:
    """Print `title` and the fraction of true `outcomes`, with its 95% Wilson interval."""
    values = list(outcomes)
    fraction = sum(values) / len(values)
    low, high = compute_wilson_interval(fraction, len(values))
    print(f"{title}: {sum(values)} of {len(values)}, {fraction:.1%} ({low:.0%} to {high:.0%})")


def derive_exams(exams: Exams) -> Exams:
    """Return the cerebellar-only and other-anatomy-only subsets of `exams`."""
    derived = {}
    for patient, stills in exams.items():
        if cerebellar := [still for still in stills if still.label == _CEREBELLAR]:
            derived[f"cerebellar-{patient}"] = cerebellar
        if other_anatomy := [still for still in stills if still.label in _OTHER_ANATOMY]:
            derived[f"other-{patient}"] = other_anatomy
    return derived


def main(data_directory: Path, work_directory: Path, options: Sequence[str]) -> None:
    exams = load_validation_exams(data_directory)
    statuses = run_audit(exams, work_directory / "whole", options)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    derived_statuses = run_audit(derive_exams(exams), work_directory / "derived", options)

    labels = {patient: {still.label for still in stills} for patient, stills in exams.items()}
    present = {
        (patient, _PLANE_TASKS[label])
        for patient in exams
        for label in labels[patient] & _PLANE_TASKS.keys()
    }
    print_rate("Planes present that are found", (statuses[key] != "missing" for key in present))
    print_rate("Planes present that pass", (statuses[key] == "pass" for key in present))
    print_rate(
        "Whole exams whose only head is cerebellar that do not pass HC",
        (
            statuses[patient, "hc"] != "pass"
            for patient in exams
            if _CEREBELLAR in labels[patient] and (patient, "hc") not in present
        ),
    )
    print_rate(
        "The same, with every patient's cerebellar views alone",
        (
            status != "pass"
            for (name, task), status in derived_statuses.items()
            if name.startswith("cerebellar") and task == "hc"
        ),
    )
    print_rate(
        "Tasks missing in whole exams of other anatomy alone",
        (s == "missing" for (name, _), s in statuses.items() if labels[name] <= {*_OTHER_ANATOMY}),
    )
    print_rate(
        "The same, with every patient's other anatomy alone",
        (s == "missing" for (name, _), s in derived_statuses.items() if name.startswith("other")),
    )
    still_count = sum(map(len, exams.values()))
    print(
        f"Auditing {still_count} stills took {usage.ru_utime + usage.ru_stime:.0f} s of CPU time"
        f" (less if it resumed), and its largest process {usage.ru_maxrss >> 10} MiB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
