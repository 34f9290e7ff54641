import pytest


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """An empty working folder."""
    folder = tmp_path / "repo"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
