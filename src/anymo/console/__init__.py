"""The console: pages rendered on the server, as a thin front on Workspace."""

from importlib.util import find_spec

from anymo.errors import MissingExtraError

if not all(map(find_spec, ("jinja2", "markdown_it", "starlette", "uvicorn"))):
    raise MissingExtraError("console")
