"""The formats that stream a line for each frame."""

import json

from sonoskill.clips import Clip
from sonoskill.csv_io import write_rows
from sonoskill.messages import Score
from sonoskill_clients.cli.formats.base import OutputWriter
from sonoskill_models.assessment.score_table import ScoreColumns


class JsonLinesWriter(OutputWriter):
    is_streaming = True

    def add_clip(self, path: str, clip: Clip) -> None:
        suffix = f',"clip":{json.dumps(path)}}}\n'
        for message in self._score_clip(clip):
            if isinstance(message, Score):
                self.file.write(message.model_dump_json().removesuffix("}") + suffix)


class CsvWriter(OutputWriter):
    is_streaming = True
    _has_header = False

    def add_clip(self, path: str, clip: Clip) -> None:
        columns = ScoreColumns(self.models.manifest)
        if not self._has_header:
            self._has_header = True
            write_rows(self.file, [["clip", *columns.names]])
        scores = (message for message in self._score_clip(clip) if isinstance(message, Score))
        write_rows(self.file, ([path, *columns.build_row(score)] for score in scores))
