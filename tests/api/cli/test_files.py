"""No input is overwritten, a failed write is one error, and what passes through stays as written."""

import inspect
import os
import pkgutil
import re
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest

import dirinet as dn
from dirinet.cli import commands, output
from dirinet.core.progress import report_progress
from dirinet.core.text import text_table

CASES = "A,B\nx,u\ny,v\nx,v\n"
ASIA = "asia.toml"


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def files(run):
    Path("parts").mkdir()
    for name in ("d.csv", "parts/1.csv", "linked.csv"):
        Path(name).write_text(CASES)
    Path("parts/2.csv").symlink_to("../linked.csv")
    dn.write_network(dn.example("asia"), ASIA)
    dn.write_network(dn.Network("A -> B"), "m.toml")
    return {path: path.read_bytes() for path in Path().rglob("*.*")}


@pytest.mark.parametrize(
    "line",
    [
        "estimate m.toml d.csv -o m.toml",
        f"estimate m.toml d.csv --start {ASIA} -o {ASIA}",
        f"estimate m.toml d.csv --prior expert:10:{ASIA} -o ./{ASIA}",
        f"learn d.csv --score bde:1:{ASIA} -o {ASIA}",
        "compare A m.toml d.csv --report m.toml",
        "fit m.toml parts -o parts/1.csv",
        "fit m.toml parts --report linked.csv",
        "classes parts --membership parts/new.csv",
        "fit m.toml d.csv -o same --report same",
        "update d.csv parts --report d.csv",
    ],
)
def test_no_input_is_overwritten(run, files, line):
    status, _, error = run(*line.split())
    assert (status, error.startswith("error: Cannot write")) == (2, True), error
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == files


def test_what_is_not_an_input_may_be_written(run, files):
    for _ in range(2):
        assert run("fit", "m.toml", "parts", "--missing", ".", "-o", "parts/p.nc")[0] == 0
    assert run("update", "parts/p.nc", "d.csv", "-o", "parts/p.nc")[0] == 0


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(commands.__path__)])
def test_every_output_is_checked_before_any_work(run, name):
    """The arguments name nothing that exists, so any work would end in another error."""
    parameters = inspect.signature(import_module(f"dirinet.cli.commands.{name}").command).parameters
    usage, _, flags = run(name, "--help")[1].partition("Options:")
    arguments = ["absent"] * sum("Argument" in repr(p.annotation) for p in parameters.values())
    for flag in re.findall(r"(--[\w-]+) (?:PATH|<path>)", flags) if name != "demo" else ():
        assert "its folder does not exist" in run(name, *arguments, flag, "nowhere/out.csv")[2], flag
    assert ("--report" in flags) <= bool(re.search("--report (?:PATH|<path>)", flags)), usage


def test_a_folder_that_takes_no_file_is_found_at_once(run, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("pathlib.Path.write_bytes", refuse)
    assert (
        run("fit", "A", "absent.csv", "-o", "p.nc")[2] == "error: Cannot write 'p.nc': Permission denied.\n"
    )


def test_a_failed_save_leaves_the_interpreter_and_the_fit(tmp_path):
    script = """if True:
        import gc, openpyxl, resource, sys, dirinet as dn, pandas as pd
        from dirinet.formats.tables import write_table
        post = dn.fit("A", {"A": [1, 2]})
        post.save("whole.nc")
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        try:
            post.save("p.nc")
        except dn.DirinetError as error:
            print(error, file=sys.stderr)
            error.cycle = error
        try:
            write_table(pd.DataFrame({"A": range(9000)}), "t.xlsx")
        except dn.DirinetError as error:
            print(error, file=sys.stderr)
        gc.collect()
        print(post.query("A=1").predictive, file=sys.stderr)
    """
    done = python(script, cwd=tmp_path)
    errors = [f"Cannot write {name!r}: File too large." for name in ("p.nc", "t.xlsx")]
    assert (done.returncode, done.stderr.splitlines()) == (0, [*errors, "0.5"])
    assert os.listdir(tmp_path) == ["whole.nc"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["--help"], ["convert", "A -> B", "m.toml", "--json"]])
def test_a_full_standard_output_is_one_message(tmp_path, arguments):
    with open("/dev/full", "w") as full:
        done = python(f"from dirinet.cli.main import main; main({arguments})", cwd=tmp_path, stdout=full)
    assert done.returncode == 2
    assert re.fullmatch(r"error: .*No space left on device\.?\n", done.stderr)


def test_termination_while_writing_leaves_nothing(tmp_path):
    script = """if True:
        import os, signal, time
        from dirinet.core.atomic import replacing
        with replacing("out.csv") as scratch:
            scratch.write_text("half")
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
    """
    done = python(script, cwd=tmp_path)
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (128 + signal.SIGTERM, "", [])


def test_a_failure_in_a_library_is_not_called_damage(tmp_path, monkeypatch):
    dn.fit("A", {"A": [1, 2]}).save(tmp_path / "p.nc")
    monkeypatch.setattr("dirinet.formats.networks.model_reading.model_from", lambda: None)
    with pytest.raises(TypeError):
        dn.load(tmp_path / "p.nc")


@pytest.mark.parametrize(
    "line", ["predict p.nc new.csv B", "impute p.nc new.csv -n 1", "classify d.csv B --predict new.csv"]
)
def test_ids_pass_through_as_written(run, line):
    Path("d.csv").write_text(CASES)
    Path("new.csv").write_text(",ID,A,B\nr1,1.00,x,\nr2,1.0,y,v\n")
    run("fit", "A -> B", "d.csv", "-o", "p.nc")
    lines = [re.sub("^(imputation|1),", "", text) for text in run(*line.split())[1].splitlines()]
    assert [text.split(",")[:3] for text in lines] == [
        ["", "ID", "A"],
        ["r1", "1.00", "x"],
        ["r2", "1.0", "y"],
    ]


def test_the_options_for_files(run):
    Path("d.txt").write_bytes("title\nда x\nнет y\n".encode("cp1251"))
    flags = ["--encoding", "cp1251", "--separator", "space", "--names", "A,B", "--skip", "1"]
    assert run("init", "d.txt", *flags)[::2] == (0, "")
    assert dict(dn.read_network("model.toml").declared_states) == {"A": ("да", "нет"), "B": ("x", "y")}


def test_one_hot_columns_are_refused(run):
    lines = [f"{i % 2},{int(i % 3 == 0)},{int(i % 3 == 1)},{int(i % 3 == 2)},{i % 5 % 2}" for i in range(60)]
    Path("d.csv").write_text("\n".join(["A,red,green,blue,B", *lines]))
    quick = ["-k", "1", "--no-intervals"]
    assert "one of the columns 'red', 'green', 'blue' set" in run("classes", "d.csv", *quick)[2]
    assert run("classes", "d.csv", "--ignore", "blue", *quick)[0] == 0


def test_wide_characters_line_up():
    assert text_table(["a", "n"], [["日本", 1], ["abcde", 2]]).splitlines()[1:] == ["日本   1", "abcde  2"]


def test_a_terminal_gets_a_bar_that_shows_text_as_it_is(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with output.progress_shown():
        report_progress("Too quick to show", 1, 4)
        later = time.monotonic() + 2
        monkeypatch.setattr(time, "monotonic", lambda: later)
        report_progress("Fitting [bold]", 1, 4)
        output.tell("done")
    shown = capsys.readouterr().err
    assert re.search(r"Fitting \[bold\].*25%.*\x1b\[2Kdone\n$", shown, re.DOTALL)
    assert "Too quick" not in shown


def test_a_plain_fit_loads_no_optional_package(tmp_path):
    (tmp_path / "d.csv").write_text(CASES)
    script = """if True:
        import atexit, sys
        from dirinet.cli.main import main
        atexit.register(lambda: print({"anyascii", "pyreadstat", "rich"} & set(sys.modules)))
        main(["fit", "A -> B", "d.csv"])
    """
    assert python(script, cwd=tmp_path, stdout=subprocess.PIPE).stdout.endswith("set()\n")


def test_a_table_on_standard_output_is_utf8_in_any_locale(tmp_path):
    (tmp_path / "m.toml").write_text('[variables.A]\nstates = ["Łódź"]\ntable = [1.0]\n', encoding="utf-8")
    script = "from dirinet.cli.main import main; main(['simulate', 'm.toml', '-n', '1'])"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert done.stdout == "A\nŁódź\n".encode()
