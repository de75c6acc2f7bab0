import datetime
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.clips import ClipMetadata
from sonoskill.clips.metadata import read_metadata
from sonoskill.ellipse import Ellipse
from sonoskill.errors import InputError

# A file of format version 1. It must open in every later release.
VERSION_1 = """{"format_version": 1, "task": "hc", "operator": "Zoë", "years_of_experience": 2.5,
"subject": "s1", "date": "2026-03-04", "frame_rate_hz": 25, "crop": [1, 2, 30, 40],
"mm_per_px": 0.2, "motion_offset_s": -0.5, "diagnostic_frame": 3,
"annotations": {"3": {"cx": 1, "cy": 2, "a": 30, "b": 20, "angle": 5}}}"""


@pytest.fixture(scope="module")
def parse_json(tmp_path_factory):
    def parse_json(text, encoding="utf-8"):
        path = tmp_path_factory.mktemp("metadata") / "clip.json"
        path.write_text(text, encoding)
        return read_metadata(path)

    return parse_json


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_metadata_version_1_gives_all_fields(parse_json, encoding):
    assert parse_json(VERSION_1, encoding) == ClipMetadata(
        format_version=1,
        task="hc",
        operator="Zoë",
        years_of_experience=2.5,
        subject="s1",
        date=datetime.date(2026, 3, 4),
        frame_rate_hz=25,
        crop=(1, 2, 30, 40),
        mm_per_px=0.2,
        motion_offset_s=-0.5,
        diagnostic_frame=3,
        annotations={3: Ellipse(1, 2, 30, 20, 5)},
    )


def test_read_metadata_loosely_typed_values_are_normalised(parse_json):
    metadata = parse_json(
        '{"task": " HC", "operator": 7, "subject": "", "mm_per_px": "0.2", "ward": "3"}'
    )
    assert metadata == ClipMetadata(task="hc", operator="7", mm_per_px=0.2)
    assert parse_json('{"operator": "Zoe\\u0308\\u00a0 Roe\\u0000"}').operator == "Zoë Roe"


@pytest.mark.parametrize("blank", ["", "  ", "\u00a0\t", "\u200b"])
def test_read_metadata_blank_field_is_unset(parse_json, blank):
    fields = dict.fromkeys(["task", "operator", "subject", "date", "mm_per_px"], blank)
    assert parse_json(json.dumps(fields)) == ClipMetadata()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"task": "hc",}', "not valid.*line 1"),
        ('{"mm_per_px": NaN}', "mm_per_px: Input should be a finite"),
        ('{"date": "01/02/2026"}', "date: write .* as year-month-day"),
        ('{"task": "hc", "task": "ac"}', "twice"),
        ('{"format_version": 3}', "newer sonoskill"),
        ('{"frame_times_s": [0, 0]}', "must rise"),
        ('{"pixel_aspect": 0}', "pixel_aspect: .* 0.5"),
        ("[" * 10**5, "not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_read_metadata_invalid_content_raises_with_cause(parse_json, text, message):
    with pytest.raises(InputError, match=message):
        parse_json(text)


@pytest.mark.parametrize("key", ["subject_id", "update", "tasks", "operator_id", "Date"])
def test_read_metadata_custom_keys_are_ignored(parse_json, key):
    assert parse_json(f'{{"{key}": "a", "{key}": "b", "task": "hc"}}') == ClipMetadata(task="hc")


def test_read_metadata_misspelt_key_logs_warning(parse_json, caplog):
    parse_json('{"mm_per_pixel": 0.2, "subject": "s1", "subject_id": 4}')
    assert caplog.messages == ["clip.json has no 'mm_per_px'; a key that resembles it is ignored"]


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ('{"date": "DOE"}', "date"),
        ('{"mm_per_px": "DOE"}', "mm_per_px"),
        ('{"frame_times_s": [0, "DOE"]}', "frame_times_s.1"),
        ('{"annotations": {"DOE": [1, 2, 3, 4, 5]}}', "annotations"),
        ('{"annotations": {"4471": 1, "4471": 2}}', "frame's number"),
        ('{"crop": {"x": 0, "y": 0, "width": 9, "height": 9, "DOE": 1}}', "crop"),
        ('{"format_version": 4471}', "format version"),
        ('{\n"subject": DOE}', "line 2 column 12"),
        ('{\n"subject": "DOEé"}', "line 2 column 16"),
    ],
)
def test_read_metadata_error_names_location_and_omits_content(parse_json, text, location):
    with pytest.raises(InputError, match=location) as error_info:
        parse_json(text, "latin-1")
    assert not re.search("DOE|4471|0xe9", str(error_info.value))


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text("01ab", max_size=2), inner),
    max_leaves=5,
)


@pytest.mark.slow
@given(st.dictionaries(st.sampled_from(list(ClipMetadata.model_fields)), json_values, max_size=2))
def test_read_metadata_any_json_gives_metadata_or_input_error(parse_json, fields):
    with suppress(InputError):
        assert parse_json(json.dumps(fields)).format_version in (1, 2)
