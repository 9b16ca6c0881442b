import errno

from foldwise.cli import main, run


def test_read_only_directory_gives_a_short_error(tmp_path, monkeypatch, capsys):
    def raise_permission_error(**_):  # permission bits do not apply to root, which runs CI
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "TemporaryFile", raise_permission_error)
    assert main(["run"]) == 1
    assert capsys.readouterr().err.startswith(f"Cannot write in {tmp_path}: Permission denied.\n")
