"""What a file is to its project, mostly judged by its path."""

import enum
import re
from functools import lru_cache


class Role(enum.IntEnum):
    """What a document is to its project. Queries favour some roles over others."""

    SOURCE = 0
    PROSE = 1
    DATA = 2
    TEST = 3
    EXAMPLE = 4
    BUILT = 5
    RECORD = 6  # Not a file: an event, a memory, a tool.
    OUTPUT = 7  # What a tool was given or printed.


_CODE = frozenset(
    """asm astro bash bat c cc cjs clj cljs cmake cpp cs css cts cu cxx dart el elm erl ex exs
    f90 fish fs go gradle graphql groovy h hh hpp hs ipynb java jl js jsx kt kts less lisp lua m
    mjs ml mm mts nim nix php pl pm proto ps1 py pyi pyx r rb rs sass scala scm scss sh sol
    sql svelte swift tcl tf ts tsx v vb vue zig zsh dockerfile makefile rakefile justfile""".split()
)
_PROSE = frozenset("adoc markdown md mdx org rst tex text txt readme pdf docx pptx".split())
_DOCS_FOLDERS = frozenset({"docs", "doc"})
_FOLDER_ROLES = {
    **dict.fromkeys("test tests __tests__ spec e2e testdata fixtures".split(), Role.TEST),
    **dict.fromkeys("example examples sample samples demo demos".split(), Role.EXAMPLE),
    **dict.fromkeys("bench benchmark benchmarks".split(), Role.EXAMPLE),
    **dict.fromkeys("dist build _build vendor _vendor third_party generated".split(), Role.BUILT),
    **dict.fromkeys("locale locales deprecated legacy".split(), Role.BUILT),
}
_TEST_FILE = r"^(?:test_|tests?\.|conftest\.)|[._-](?:tests?|spec)\.|[a-z]Tests?\."
_BUILT_FILE = (
    r"\.(?:min\.\w+|d\.[cm]?ts|map|lock|svg|pot?|snap)$|-lock\.|_pb2\.|\.pb\.|^pkg-info$|^sources\.txt$"
    r"|^(?:changelog|changes|history|news)(?:\.(?:md|rst|txt))?$"
)
_GENERATED_MARKS = ("@generated", "DO NOT EDIT", "sourceMappingURL=", "__esModule", "this && this.")
_NAMED_BY_FOLDER = frozenset({"__init__", "index", "mod", "readme"})


@lru_cache(maxsize=1024)  # It is asked again for each passage.
def is_code(path: str) -> bool:
    """Return whether the file's extension or name is that of source code."""
    return _extension(path) in _CODE


def scope_of(path: str) -> str:
    """Return the narrowest scope that holds the file. `files` holds all of them."""
    if _DOCS_FOLDERS.intersection(path.lower().split("/")[:-1]):
        return "docs"
    return "code" if is_code(path) else "files"


def role_of(path: str, text: str) -> Role:
    """Judge what a file is for, by its name, its folders and whether it looks generated."""
    *folders, name = path.split("/")
    if re.search(_BUILT_FILE, name.lower()) or (is_code(name) and _is_generated(text)):
        return Role.BUILT
    is_prose = _extension(name) in _PROSE
    for folder in map(str.lower, folders):
        if folder in _DOCS_FOLDERS:
            return Role.PROSE
        if folder in _FOLDER_ROLES and not (folder == "spec" and is_prose):
            return _FOLDER_ROLES[folder]
    if is_code(name):
        return Role.TEST if re.search(_TEST_FILE, name) else Role.SOURCE
    return Role.PROSE if is_prose else Role.DATA


@lru_cache(maxsize=1024)
def name_and_folders(path: str) -> tuple[str, str]:
    """Return what a file is called, without its extension, and the folders above that name.

    A file such as `__init__.py` is called after its folder.
    """
    folders, _, name = path.rpartition("/")
    name = name.rpartition(".")[0] or name
    if folders and name.lower() in _NAMED_BY_FOLDER:
        folders, _, name = folders.rpartition("/")
    return name, folders


def _is_generated(code: str) -> bool:
    edges = code[:600] + code[-200:]
    is_minified = len(code) > 2000 + 300 * code.count("\n")
    return is_minified or any(mark in edges for mark in _GENERATED_MARKS)


def _extension(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[2].lower()
