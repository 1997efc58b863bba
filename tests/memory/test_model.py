"""Memory against a dictionary of stacks."""

import shutil

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from anymo import Workspace

keys = st.sampled_from(["a", "A", "b"])
types = st.sampled_from([None, "feedback", "agent-learned"])


def test_memory_agrees_with_a_plain_model(tmp_path_factory):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.ws = Workspace.open(tmp_path_factory.mktemp("model"))
            self.memory, self.state = self.ws.memory, self.ws.root / ".anymo"
            self.stacks, self.waiting, self.serial = {}, [], 0

        def teardown(self):
            self.ws.close()

        def fresh(self):
            self.serial += 1
            return f"walrus v{self.serial}x"

        def holding(self):
            return {key: stack[-1] for key, stack in self.stacks.items() if stack and stack[-1]}

        @rule(key=keys, type=types)
        def save(self, key, type):
            self.stacks.setdefault(key, []).append(
                self.memory.save(key, self.fresh(), type=type).value
            )

        @rule(key=keys, type=types)
        def propose(self, key, type):
            self.waiting.append(self.memory.propose(key, self.fresh(), type=type))

        @rule(key=keys, delete=st.booleans())
        def change_the_file(self, key, delete):
            item = self.memory.get(key)
            if item and not any(other.source == item.path for other in self.waiting):
                path, value = self.state / "memory" / item.path, None if delete else self.fresh()
                path.write_text(
                    path.read_text().replace(item.value, value)
                ) if value else path.unlink()
                self.waiting.append(self.memory.pending()[-1].item)
                assert (self.waiting[-1].key, self.waiting[-1].value) == (key, value)

        @precondition(lambda self: self.waiting)
        @rule(which=st.integers(0, 9), approve=st.booleans())
        def decide(self, which, approve):
            item = self.waiting.pop(which % len(self.waiting))
            self.memory.decide([item.id], approve=approve)
            if approve:
                self.stacks.setdefault(item.key, []).append(item.value)

        @rule(key=keys)
        def undo(self, key):
            if self.stacks.get(key):
                self.memory.undo(key)
                self.stacks[key].pop()

        @rule(key=keys)
        def forget(self, key):
            if self.memory.history(key, proposals=True):
                assert self.memory.forget(key).complete
                self.stacks.pop(key, None)
                self.waiting = [item for item in self.waiting if item.key != key]

        @rule()
        def rebuild(self):
            def views():
                histories = [self.memory.history(key, proposals=True) for key in "aAb"]
                files = {path: path.read_bytes() for path in self.state.rglob("*.md")}
                return histories, files, self.ws.query("walrus"), self.memory.pending()

            before = views()
            (self.state / "memory.db").unlink(missing_ok=True)
            (self.state / "memory/MEMORY.md").unlink(missing_ok=True)
            shutil.rmtree(self.state / "query")
            assert views() == before

        @invariant()
        def agrees(self):
            items = self.memory.list()
            assert {item.key: item.value for item in items} == self.holding()
            assert {hit.ref: hit.snippet for hit in self.ws.query("walrus")} == self.holding()
            assert [p.item.id for p in self.memory.pending()] == [item.id for item in self.waiting]
            edited = {item.source for item in self.waiting}
            files = {
                f"{p.parent.name}/{p.name}": p.read_text() for p in self.state.glob("*/*/*.md")
            }
            assert files.keys() - edited == {item.path for item in items} - edited
            assert all(item.value in files[item.path] for item in items if item.path not in edited)

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=30))
