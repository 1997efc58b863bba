import subprocess
import sys

CODE = """
import sys
from anymo import startup
startup.defer_hashlib()
import hashlib
digests = [hashlib.sha256(b"a").digest(), hashlib.blake2b(b"a").digest()]
assert "_hashlib" not in sys.modules
assert digests == [hashlib.new(name, b"a").digest() for name in ("sha256", "blake2b")]
startup.import_pathlib()
startup.import_msgspec()
startup.import_click()
import click
assert click.Option(["-a"], help=" One line. ").help == "One line. "
assert not sys.modules.keys() & {"urllib.parse", "typing_extensions", "platform", "textwrap"}
assert "inspect" not in sys.modules
assert click.Option(["-a"], help="Two\\n    lines.").help == "Two\\nlines."
import pathlib, msgspec, typing_extensions, urllib.parse
assert urllib.parse.urlsplit("a://b").netloc == "b"
assert msgspec.json.decode(b"[1]", type=list[int]) == [1]
class Documented(msgspec.Struct):
    "    Its schema needs textwrap."
assert "Its schema needs textwrap." in str(msgspec.json.schema(Documented))
print(pathlib.Path("/a b").absolute().as_uri())
"""


def test_what_was_left_out_can_still_be_imported_and_used():
    done = subprocess.run([sys.executable, "-c", CODE], capture_output=True, text=True)
    assert done.stdout.endswith("/a%20b\n"), done.stderr
