"""`make demo`: remember, recall and search, in a project that is deleted afterwards."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = {
    "db/0001_orders.sql": "CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER);\n",
    "shop/refunds.py": (
        "def refund(order):\n"
        '    """Pay an order back to the card that it was charged to."""\n'
        "    return order.card.credit(order.total)\n"
    ),
}
STEPS = {
    "Remember a few rules. A trigger, such as --path, says when one is needed.": [
        'remember "Every migration needs a down step" --path "db/**"',
        'remember "Run make lint first" --command "git commit"',
        'remember "A refund over 500 euros needs a second approval"',
    ],
    "Recall shows what an agent is given, and why. Once rules are many, triggers choose.": [
        'recall "add a column" --file db/0001_orders.sql',
    ],
    "One search covers memory and code.": ['search "refund"'],
}
KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TERM", "NO_COLOR", "SYSTEMROOT")


def main() -> None:
    """Run each step with a home folder of its own, so that no real memory is read or changed."""
    with tempfile.TemporaryDirectory(prefix="anymo-demo-") as home:
        project = Path(home, "shop")
        for name, text in FILES.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text, "utf-8")
        environment = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
        environment |= {"HOME": home, "ANYMO_WORKSPACE": str(project)}

        for explanation, commands in STEPS.items():
            print(f"# {explanation}\n")
            for command in commands:
                print(f"$ anymo {command}", flush=True)
                words = [sys.executable, "-m", "anymo", *shlex.split(command)]
                subprocess.run(words, cwd=project, env=environment, check=True)
                print()
    print("# That project has been deleted. To use Anymo in yours, run `pipx install .` here,")
    print("# and then `anymo` there.")


if __name__ == "__main__":
    main()
