import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_short_soak_breaks_no_promise():
    command = [sys.executable, Path(__file__).with_name("soak.py"), "500", "1"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    assert report["problems"] == [] and report["memory"] and report["failed"]
