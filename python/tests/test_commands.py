"""The command on Beam's own examples, and the functions that return the binary's JSON."""

import json
import random
import re
import shlex
import tomllib
import typing
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import dfsim

JOB = """
[job]
sdk = "python"
measured_on = "n1"
[model]
preset = "ideal"
[options]
machine_type = "n1-standard-4"
num_workers = 1
autoscaling_algorithm = "NONE"
[[step]]
name = "Read"
kind = "read"
elements = 400_000
element_size = "100 B"
files = 40
[[step]]
name = 'Say "hi"'
cpu = "1 ms"
"""


@pytest.fixture
def job():
    Path("-job.toml").write_text(JOB)
    return "-job.toml"


def write_text(name, lines=500):
    """Lines of ten four-letter words, 50 bytes each."""
    draw = random.Random(name)
    words = ["".join(draw.choices("abcdef", k=4)) for _ in range(300)]
    Path(name).write_text("".join(" ".join(draw.choices(words, k=10)) + "\n" for _ in range(lines)))


@pytest.fixture
def manual(pytestconfig):
    write_text("sample.txt")
    root = pytestconfig.rootpath
    return next(path for path in (root / "python.md", root / "../docs/python.md") if path.exists()).read_text()


def test_the_manuals_python_runs(manual, capsys):
    exec(re.findall(r"(?s)```python\n(.*?)```", manual)[0], {})
    assert "--machine_type" in capsys.readouterr().out.replace("worker_", "")


def test_the_manuals_first_commands_go_from_wordcount_to_a_plan(command, read_scenario, manual):
    block = re.findall(r"(?s)```sh\n(.*?)```", manual)[0].replace("\\\n", "")
    lines = [shlex.split(line) for line in block.splitlines() if line.startswith("dfsim ")]
    assert [line[1] for line in lines] == ["profile", "plan"]
    for line in lines:
        done = command(*line[1:])
        assert done.returncode == 0, done.stderr
    assert "--num_workers" in done.stdout or "--max_num_workers" in done.stdout
    scenario = read_scenario("wordcount.toml")
    assert (scenario["Read:elements"], scenario["Split:fanout"]) == (1e12 / 50, 10)
    assert sorted(path.name for path in Path().iterdir()) == ["sample.txt", "wordcount.toml"]


def test_tfidf(command, read_scenario):
    write_text("a.txt", 300)
    write_text("b.txt", 100)
    example = ["-m", "apache_beam.examples.complete.tfidf", "--uris=*.txt", "--output=out"]
    done = command("profile", "--size=20 MB", *example)
    assert done.returncode == 0, done.stderr
    reads = [step["elements"] for step in read_scenario("tfidf.toml")["step"] if "files" in step]
    assert sorted(reads) == [100_000, 300_000]
    assert dfsim.run("tfidf.toml")["outcome"] == "succeeded"


def test_estimate_pi(command, read_scenario):
    done = command("profile", "--size=1e5", "-m", "apache_beam.examples.complete.estimate_pi", "--output=out")
    assert done.returncode == 0, done.stderr
    assert not [path for path in read_scenario("estimate_pi.toml")["guessed"] if path.endswith(".cpu")]
    assert dfsim.run("estimate_pi.toml")["outcome"] == "succeeded"


def test_a_script_gets_its_arguments_and_neighbours_and_its_own_traceback(command):
    Path("src").mkdir()
    Path("src/helper.py").write_text("def divide(number, by):\n    return number / by\n")
    Path("src/job.py").write_text(
        "import sys, helper, apache_beam as beam\n"
        "if __name__ == '__main__':\n"
        "    with beam.Pipeline() as p:\n"
        "        p | beam.Create([1, 2, 3]) | beam.Map(helper.divide, int(sys.argv[2]))\n"
    )
    failed = command("profile", "--size=5", "src/job.py", "--size", "0")
    assert failed.returncode == 1
    assert 'helper.py", line 2, in divide' in failed.stderr
    assert not Path("job.toml").exists()
    assert command("profile", "--size=5", "src/job.py", "--size", "2").returncode == 0
    assert Path("job.toml").exists()


def test_a_script_cannot_run_a_pipeline_on_its_way_out(command):
    Path("job.py").write_text(
        "import atexit, apache_beam as beam\n"
        "def main():\n"
        "    with beam.Pipeline('FnApiRunner') as p:\n"
        "        p | beam.Create([1, 2, 3]) | beam.io.WriteToText('out')\n"
        "atexit.register(main)\n"
        "main()\n"
    )
    assert "no pipeline may run" in command("profile", "--size=5", "job.py").stderr
    assert sorted(path.name for path in Path().iterdir()) == ["job.py", "job.toml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size=1x", "missing.py"], "no script"),
        (["--size=1x", "-m", "no.such.module"], "no module"),
        (["--size=1x", "idle.py"], "no pipeline was run"),
        (["--size=1x", "--size=2x", "idle.py"], "once"),
        (["idle.py"], "--size"),
    ],
)
def test_bad_input_is_a_message_and_status_2(command, arguments, message):
    Path("idle.py").touch()
    done = command("profile", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_run_takes_values_and_flags(job):
    # 400,000 ms of CPU on four vCPUs.
    assert dfsim.run(job)["duration_s"] == approx(100, rel=0.01)
    slower = {'step.Say "hi".cpu': {"mean": "2 ms", "cv": 0}, "num_workers": np.int64(2)}
    assert dfsim.run(job, set=slower)["duration_s"] == approx(100, rel=0.01)
    assert dfsim.run(job, flags=["--num_workers=2"])["duration_s"] == approx(50, rel=0.01)


def test_each_function_returns_its_commands_json(job, command):
    for ask in (dfsim.sweep, dfsim.explain, dfsim.plan):
        assert ask(job) == json.loads(command(ask.__name__, f"./{job}", "--json").stdout)


def test_a_plan_that_nothing_meets_is_an_answer(job):
    assert dfsim.plan(job, set={"target.max_cost": 1e-9})["best"] is None


def test_refusals_raise_and_warnings_warn(job):
    with pytest.raises(dfsim.DfsimError, match="n1-standard-4"):
        dfsim.run(job, set={"machine_type": "n1-standrd-4"})
    with pytest.warns(match="my_flag"):
        dfsim.run(job, flags=["--my_flag=1"])


def test_fleet_and_forecast(job):
    # 400 s of CPU on 4 vCPUs.
    assert dfsim.fleet(job, job)["quota_to_ask"] == 8
    assert dfsim.fleet(job, job, max_vcpus=4)["jobs"][1]["result"]["failure"]["cause"] == "quota_exceeded"
    assert dfsim.forecast(job, "50%/month", months=4, set={"target.deadline": "5 min"})["first_miss"] == 3


def test_a_dictionary_with_a_timedelta_is_a_scenario():
    scenario = tomllib.loads(JOB) | {"target": {"deadline": timedelta(seconds=200)}}
    assert dfsim.check(scenario)["passed"]
    assert not dfsim.check(scenario, set={"target.deadline": timedelta(minutes=1)})["passed"]
    assert dfsim.limit(scenario)["factor"] == approx(2, rel=0.03)
    assert dfsim.compare(scenario, scenario | {"job": scenario["job"] | {"scale": 2}})["cheapest"]["case"] == 0
    fit = dfsim.calibrate(scenario | {"observed": [{"duration": timedelta(seconds=300), "cpu_utilization": 1}]})
    assert dfsim.run(scenario, set=fit["set"])["duration_s"] == approx(300, rel=0.03)


def test_a_dictionarys_files_are_in_the_working_directory():
    Path("traffic.csv").write_text("time,per minute\n09:00,600\n10:00,600\n")
    scenario = {
        "job": {"sdk": "go"},
        "step": [{"name": "In", "kind": "read", "element_size": "1 KB", "rate": {"file": "traffic.csv"}}],
    }
    assert dfsim.run(scenario, replicas=0)["input_per_s"] == approx(10)


def test_warnings_reach_a_notebook_that_forces_colour(job, monkeypatch):
    monkeypatch.setenv("CLICOLOR_FORCE", "1")
    with pytest.warns(dfsim.DfsimWarning, match="own flags: --mine") as caught:
        dfsim.run(job, flags=["--mine=1"])
    assert caught[0].filename == __file__


def test_a_sweep_as_a_data_frame_and_a_page(job):
    shown = dfsim.report(dfsim.sweep, job, set={"sweep.num_workers": [1, 2]})
    frame = dfsim.data_frame(shown.answer)
    assert list(frame["num_workers"]) == [1, 2]
    assert list(frame["duration_s"]) == approx([100, 50], rel=0.02)
    assert "&lt;svg" in shown._repr_html_()


def test_each_answer_has_the_keys_of_its_type(job):
    Path("error.txt").write_text("Out of memory: Killed process 1 (python) total-vm:1kB, anon-rss:9000000kB")
    with pytest.warns(dfsim.DfsimWarning):
        assert dfsim.import_job("error.txt", launch="--machine_type=n2-standard-4")["job"]["sdk"] == "python"
    assert "step" in dfsim.init()
    assert dfsim.machines("n2-standard-4")[0]["vcpus"] == 4
    assert "step" in dfsim.schema()["properties"]
    observed = {"observed": [{"duration": "200 s"}]}
    commands = [
        dfsim.run,
        dfsim.sweep,
        dfsim.explain,
        dfsim.plan,
        dfsim.limit,
        dfsim.check,
        dfsim.sensitivity,
        dfsim.fleet,
    ]
    answers = {command: command(job) for command in commands}
    answers[dfsim.compare] = dfsim.compare(job, job)
    answers[dfsim.forecast] = dfsim.forecast(job, "5%/month")
    answers[dfsim.calibrate] = dfsim.calibrate(job, set=observed)
    for command, answer in answers.items():
        assert typing.get_type_hints(command)["return"].__required_keys__ <= answer.keys(), command
