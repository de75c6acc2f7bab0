import os

from sonoskill.pseudonyms import KEY_FILE, ensure_pseudonym_key, find_pseudonym_key


def test_pseudonym_key_new_directory_gets_private_copy_of_user_key(tmp_path, monkeypatch):
    key = ensure_pseudonym_key(tmp_path / "recordings")
    assert key == find_pseudonym_key(tmp_path / "elsewhere.dcm")
    assert os.name == "nt" or (tmp_path / "recordings" / KEY_FILE).stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    assert (
        find_pseudonym_key(tmp_path / "recordings/2026/a.dcm")
        == key
        != find_pseudonym_key(tmp_path / "elsewhere.dcm")
    )


def test_pseudonym_key_without_data_directory_is_stable_in_process(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    assert len({find_pseudonym_key(tmp_path), find_pseudonym_key(tmp_path)}) == 1
    assert len(find_pseudonym_key(tmp_path)) == 32
