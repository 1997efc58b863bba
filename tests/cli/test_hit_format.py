from support import run, write


def test_a_long_line_is_cut_to_the_width_and_keeps_its_indent_and_its_match(root):
    early = "    walrus = 1  " + "+ padding " * 25
    late = "    x = " + "padding + " * 25 + "walrus"
    write(root, {"a.py": f"if walrus:\n{early}\n{late}\n"})
    rows = run("query", "walrus", cwd=root).stdout.splitlines()
    _, cut_at_the_end, cut_at_the_start = (row[8:] for row in rows[1:])
    assert cut_at_the_end.startswith("    walrus = 1 + padding")
    assert cut_at_the_end.endswith("...")
    assert len(cut_at_the_end) == 200
    assert cut_at_the_start.startswith("...")
    assert cut_at_the_start.endswith("padding + walrus")
