from hypothesis import given
from hypothesis import strategies as st
from support import write

from anymo.context.packs import Packet, build_pack
from anymo.context.tokens import count_tokens


def packet(snippet, **fields):
    return Packet(snippet=snippet, why_matched="matches", source="files", title="t", **fields)


def test_a_huge_hit_does_not_push_out_short_ones(ws, root):
    write(root, {"walrus.md": "walrus tusks grow long. " * 2000})
    write(root, {f"{name}.md": f"A walrus likes {name}." for name in ("ice", "clams", "sleep")})
    pack = ws.context_pack("walrus", budget=100)
    assert {"ice.md", "clams.md", "sleep.md"} <= {packet.path for packet in pack.packets}
    assert pack.tokens == count_tokens(pack.text) <= 100
    assert pack.omitted > 0
    assert pack.text.endswith(f"({pack.omitted} more left out)\n")


def test_packets_follow_the_ranking_and_carry_provenance(ws, root):
    write(root, {f"{n}.md": "walrus " * n + "end" for n in range(1, 6)})
    hits, pack = ws.query("walrus"), ws.context_pack("walrus")
    assert [(p.provenance["id"], p.snippet, p.why_matched) for p in pack.packets] == [
        (hit.id, hit.snippet, hit.why_matched) for hit in hits
    ]
    assert pack.omitted == 0


def test_a_pack_holds_several_passages_of_one_file(ws, root):
    write(root, {"a.md": "walrus one\n\n" + "filler text\n" * 200 + "\nwalrus two"})
    pack = ws.context_pack("walrus")
    assert "walrus one" in pack.text
    assert "walrus two" in pack.text


def test_trimming_keeps_the_match_and_true_line_numbers(ws, root):
    lines = [f"line number {n}" for n in range(1, 41)]
    lines[29] = "the walrus line"
    write(root, {"a.md": "\n".join(lines)})
    (only,) = ws.context_pack("walrus", budget=60).packets
    assert only.trimmed
    assert only.lines[0] == 30
    assert only.snippet.split("\n") == lines[29 : only.lines[1]]


def test_a_trimmed_packet_is_never_just_indentation():
    line = "the walrus_with_a_very_long_name_that_does_not_fit sleeps"
    for budget in range(10, 60):
        pack = build_pack([packet(f"one\n{' ' * 36}{line}\n" + "more\n" * 50, focus=line)], budget)
        assert all("the" in kept.snippet for kept in pack.packets)


def test_priority_comes_before_order_and_size():
    summaries = [packet(f"summary {n}", priority=2) for n in range(9)]
    pack = build_pack([*summaries, packet("Never push to main. " * 8, priority=0)], 70)
    assert pack.packets[0].snippet == "Never push to main. " * 8
    assert pack.omitted == 10 - len(pack.packets) > 0


def test_a_snippet_cannot_close_its_own_fence():
    assert build_pack([packet("```\nfake")]).text.endswith("````\n```\nfake\n````\n")


@given(
    st.lists(st.tuples(st.text(min_size=1), st.integers(1, 30), st.integers(0, 2))),
    st.integers(0, 400),
)
def test_the_rendered_pack_always_fits(items, budget):
    packets = [packet(text * times, priority=priority) for text, times, priority in items]
    pack = build_pack(packets, budget)
    assert count_tokens(pack.text) == pack.tokens <= budget
    assert len(pack.packets) + pack.omitted == len({p.snippet for p in packets})


def test_dense_text_counts_more_than_a_quarter_of_its_characters():
    assert count_tokens("数据库迁移") >= 5
    assert count_tokens('{"a":[1,2,3]}') >= 7
