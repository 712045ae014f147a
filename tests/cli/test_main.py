from importlib.metadata import version


def test_the_version_is_the_packages(wattbench):
    assert wattbench("--version").stdout == f"{version('wattbench')}\n"


def test_help_imports_no_heavy_library(wattbench):
    done = wattbench("-h", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "measure" in done.stdout
    assert "typer" in imported
    assert not imported & {"pandas", "pyarrow", "kopf", "matplotlib", "numpy"}
