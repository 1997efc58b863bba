"""Finding a task's files from its commit's subject, beside the first release and semble."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from peers.code_search import Job, semble
from projects import Project, check_out, git, tasks_of
from ranking import ndcg
from targets import Row

FIRST_RELEASE = "a4c65d7"
TUNED_ON = [
    Project("spf13/cobra", "fb02817f3c29", "adbc8813901b"),
    Project("jhy/jsoup", "c6208d2c8d3f", "46b620860af9"),
    Project("puma/puma", "c2202562f705", "ff2e2126ee2f"),
    Project("hyperium/hyper", "6fd696e10974", "8fcaf1a62787"),
    Project("libevent/libevent", "fe9dc8f614db", "0c3e47ad5f65"),
    Project("gabime/spdlog", "4c2ce2c82cad", "62302019babd"),
    Project("pallets/werkzeug", "705c0f081813", "1b00618e787f"),
]
KEPT_ASIDE = [
    Project("labstack/echo", "82a964c657e2", "05489dc17301"),
    Project("FasterXML/jackson-core", "b6735e32c1c7", "b367da1c30a2"),
    Project("sidekiq/sidekiq", "3765cfd67b0d", "1bb4aa06e5aa"),
    Project("seanmonstar/reqwest", "95fec09be950", "065a5ae5209d"),
    Project("jqlang/jq", "54cc15c127ed", "579e6f76cffd"),
    Project("jbeder/yaml-cpp", "14c87258cd78", "c3f811273206"),
    Project("fastify/fastify", "60a0c90d0318", "83e69762aff0"),
]
_REPOSITORY = Path(__file__).parent.parent
# A commit among the hits has no path, so it takes a place and gains nothing.
_SEARCH = """
import json, shutil, sys
from anymo import Workspace
answers = []
for folder, texts in json.load(sys.stdin):
    with Workspace.open(folder) as workspace:
        answers += [[hit.path or hit.id for hit in workspace.query(text)] for text in texts]
    shutil.rmtree(f"{folder}/.anymo")
print(json.dumps(answers))
"""


def anymo(jobs: list[Job], source: Path) -> list[list[str]]:
    env = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-c", _SEARCH]
    return json.loads(subprocess.check_output(command, input=json.dumps(jobs).encode(), env=env))


def scores_on(projects: list[Project], scratch: Path) -> dict[str, dict[str, list[float]]]:
    """Each task's nDCG@10, by tool and project."""
    jobs, labels = [], []
    for project in projects:
        folder = check_out(project.repository, project.base, scratch / project.name)
        tasks = tasks_of(project)
        jobs.append((str(folder), [task.text for task in tasks]))
        labels += [(project.name, set(task.files)) for task in tasks]
    answers = {
        FIRST_RELEASE: anymo(jobs, scratch / "src"),
        **semble(jobs, scratch),
        "Anymo": anymo(jobs, _REPOSITORY / "src"),
    }
    scores: dict[str, dict[str, list[float]]] = {tool: {} for tool in answers}
    for tool, found in answers.items():
        for paths, (name, files) in zip(found, labels, strict=True):
            scores[tool].setdefault(name, []).append(ndcg([*dict.fromkeys(paths)][:10], files))
    return scores


def measure(data: Path) -> Iterator[Row]:
    for part, projects in (("kept aside", KEPT_ASIDE), ("tuned on", TUNED_ON)):
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            git(_REPOSITORY, "archive", "-o", scratch / "released.tar", FIRST_RELEASE, "src")
            subprocess.run(["tar", "xf", "released.tar"], cwd=scratch, check=True)
            scores = scores_on(projects, scratch)
        means = {}
        for tool, by_project in scores.items():
            every = [score for found in by_project.values() for score in found]
            means[tool] = mean(every)
            detail = ", ".join(f"{name} {mean(found):.2f}" for name, found in by_project.items())
            yield Row(f"{part}, {len(every)} tasks: {tool}", means[tool], detail=detail)
        ours = means.pop("Anymo")
        yield Row(f"{part}: gain on {FIRST_RELEASE}", ours - means.pop(FIRST_RELEASE), 0.04)
        yield Row(f"{part}: lead on semble", ours - max(means.values()), at_least=0)
