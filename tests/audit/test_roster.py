import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exam_support import BUNDLE
from sonoskill.errors import InputError
from sonoskill_models.assessment.audit.overrides import read_overrides
from sonoskill_models.assessment.audit.roster import Roster
from sonoskill_models.assessment.audit.roster_cells import DateParser
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import group_exams


@pytest.fixture
def read_roster(tmp_path):
    def read_text(text):
        (file := tmp_path / "roster.csv").write_text(text, newline="")
        return Roster(file, BUNDLE.manifest.tasks)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "path,operator,years_of_experience\nward/a,Zoë,2.5\n",
        "\ufeffRoster 2026;;\n\nFolder;Operator;Years\r\nward\\a\\; Zoë ;2,5\r\n;;\r\n",
        "path,operator,years\nward,Al,9\nward/a,Zoë,\n,ZOË,2.5\n",
    ],
)
def test_roster_spreadsheet_variants_give_the_same_fields(read_roster, text):
    result = read_roster(text).apply_fields("ward/a/1.mp4", ClipResult(operator="ADM"))
    assert (result.operator, result.years_of_experience) == ("Zoë", 2.5)


def test_roster_task_by_name_or_title_is_resolved(read_roster):
    roster = read_roster("path,operator,task\nward,Al,Head\nward/b,,FL\n")
    assert [roster.get_task(path) for path in ("ward/a", "ward/b/1", "c")] == ["hc", "fl", None]


@pytest.mark.parametrize(
    "text",
    [
        "path,operator,hc_mm,fl_mm,gestational_age\na,Al,175.2,32,20w3d\n",
        "path;operator;HC (cm);Reported FL;GA\na;Al;17,52;3,2 cm;20+3\n",
        "path,operator,task,reported_mm,FL,GA\na,Al,hc,175.2,32 mm,20w3d\n",
    ],
)
def test_roster_measurements_are_read_in_millimetres(read_roster, text):
    result = read_roster(text).apply_fields("a/1.png", ClipResult(reported_mm={"ac": 9, "fl": 1}))
    assert result.reported_mm == {"hc": 175.2, "ac": 9, "fl": 32}
    assert result.gestational_age_weeks == 20 + 3 / 7


def test_roster_subject_and_date_join_two_studies_into_one_exam(read_roster):
    roster = read_roster("path,operator,subject,date\na,Al,s1,31.03.2026\nb,Al,s1,31.03.2026\n")
    clips = [roster.apply_fields(path, ClipResult(study=path)) for path in "abc"]
    assert [len(exam.clips) for exam in group_exams(clips, b"key")] == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "no header"),
        ("path,operator,date\na,b,01/02/2026\n", "line 2: date"),
        ("path,operator,date\na,b,13/02/2026\nc,d,02/14/2026\n", "line 2: date"),
        ("path,operator,date\na,b,31.02.2026\n", "line 2: date"),
        ("path,operator,date\na,b,46112\n", "line 2: date"),
        ("path,operator\na,b\na,c\n", "line 3"),
        ("path,operator\na,Doe, Jane\n", "line 2 has more than 2 cells"),
        ("path,operator,task\na,b,Spine\n", "line 2: task: expected one of hc, ac, fl"),
        ("path,operator,HC\na,b,17.5\n", "line 2: hc_mm: the size is outside"),
        ("path,operator,hc_mm,hc_cm\na,b,175,\n", "two columns give the hc"),
    ],
)
def test_roster_invalid_content_names_the_cause(read_roster, text, message):
    with pytest.raises(InputError, match=message):
        read_roster(text)


@given(
    st.dates(datetime.date(2000, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y%m%d", "%Y-%m-%dT09:30:00", "%d.%m.%Y", "%d.%m.%y"),
            *("%d/%m/%Y", "%m/%d/%Y 9:30", "%d-%b-%Y", "%B %d, %Y"),
        ]
    ),
)
def test_date_parser_round_trips_when_the_column_shows_the_order(date, date_format):
    cells = [day.strftime(date_format) for day in (date, datetime.date(2026, 3, 31))]
    assert DateParser(cells).parse_date(cells[0]) == date


def test_overrides_saved_by_a_spreadsheet_are_read(tmp_path):
    assert read_overrides(tmp_path) == {}
    file = tmp_path / "overrides.csv"
    file.write_text("\ufeffExam;Task;Status;Note\r\ne1;HC; Pass ;fine\r\ne2;ac;;\r\n;;\r\n")
    assert read_overrides(tmp_path) == {("e1", "hc"): "pass"}
    file.write_text("exam,task,status\ne1,hc,good\n")
    with pytest.raises(InputError, match="line 2: status must be one of pass, fail, missing"):
        read_overrides(tmp_path)
