from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.clips.sensors import HEADER, read_sensors
from sonoskill.errors import InputError

CLEAN_CSV = HEADER + "-0.25,1.5,-2,3\n0,4,5.25,6\n"
EXPECTED_ROWS = [[-0.25, 1.5, -2, 3], [0, 4, 5.25, 6]]


@pytest.fixture(scope="module")
def read_rows(tmp_path_factory):
    def read_rows(content):
        path = tmp_path_factory.mktemp("sensors") / "sensors.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sensors(path).rows.tolist()

    return read_rows


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.rstrip(),
        CLEAN_CSV + "0.5,1",
        CLEAN_CSV + ",,,\n\n",
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", ", ").upper(),
        "sep=,\nExported on Monday,,,\n\n" + CLEAN_CSV,
        "".join(f"x,{line}\n" for line in CLEAN_CSV.splitlines()),
        HEADER + '"-0,25","1,5",-2,3\n0,4,"5,25",6\n',
        HEADER + "-2.5E-01,1.5,−2,3\n0,4,5.25,6\n",
    ],
)
def test_read_sensors_spreadsheet_variant_gives_same_rows(read_rows, content):
    assert read_rows(content) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column 'Gyroscope X"),
        (CLEAN_CSV.encode("utf-16"), "UTF-8"),
        (CLEAN_CSV.replace("deg/s", "rad/s"), "deg/s"),
        (CLEAN_CSV.replace("(s)", "(ms)"), r"Time \(s\)"),
        (CLEAN_CSV + "1,2,#REF!,4\n", "line 4, column 3: Gyroscope Y"),
        (CLEAN_CSV + '"1,234",2,3,4\n', "line 4.*points and commas"),
        (CLEAN_CSV + "-9,0,0,0\n", "line 4: time goes back"),
        (HEADER + "0,25,1,5,2,3\n", "line 2 has more cells"),
        pytest.param(CLEAN_CSV + "0," * 10**6, "not a table", id="endless line"),
    ],
)
def test_read_sensors_ambiguous_file_raises_with_cause(read_rows, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(content)


@pytest.mark.parametrize("row", ["1,DOE 4471,3,4", '1,"DOE, 4471",3,4', "-4471,0,0,0"])
def test_read_sensors_error_omits_file_content(read_rows, row):
    with pytest.raises(InputError, match="line 4") as error_info:
        read_rows(f"{CLEAN_CSV}{row}\n")
    assert "4471" not in str(error_info.value)


@given(st.integers(0, len(CLEAN_CSV)), st.binary(max_size=6))
def test_read_sensors_corrupt_file_gives_rows_or_input_error(read_rows, offset, junk):
    with suppress(InputError):
        assert all(
            len(row) == 4
            for row in read_rows(CLEAN_CSV[:offset].encode() + junk + CLEAN_CSV[offset:].encode())
        )
