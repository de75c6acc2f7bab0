import pytest

from sonoskill.errors import InputError
from sonoskill_server.settings import load_settings


def test_load_settings_toml_file_lists_rooms(tmp_path):
    (file := tmp_path / "site.toml").write_text(
        'port = 9\n[rooms.one]\nosc_port = 8011\nngimu = "127.0.0.11"\ncrop = [1, 2, 300, 400]\n'
    )
    settings = load_settings(file, {"port": 10, "host": None}, {"osc_port": None})
    assert (settings.port, list(settings.rooms)) == (10, ["one"])
    assert (str(settings.rooms["one"].ngimu[0]), settings.rooms["one"].ngimu[1]) == (
        "127.0.0.11",
        9000,
    )


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("prot = 1", "prot"),
        ("port = ", "TOML"),
        ("[rooms.a]\nosc_port = 5\n[rooms.b]\nosc_port = 5", "of its own"),
        ('[rooms.a]\nosc_port = 5\nngimu = "255.255.255.255"', "one device"),
    ],
)
def test_load_settings_invalid_value_is_named(tmp_path, text, expected_error):
    (file := tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        load_settings(file, {}, {})
