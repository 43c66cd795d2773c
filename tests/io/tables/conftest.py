import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into an empty working folder. A bar stands for a line break."""
    monkeypatch.chdir(tmp_path)

    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.replace("|", "\n").encode(encoding))
        return name

    return write
