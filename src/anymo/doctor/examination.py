"""Runs every check, so that none can hide another, and gathers the report."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from anymo.config import HookSettings, load_local_settings
from anymo.doctor import activity, contents, files
from anymo.doctor.connections import connections_of
from anymo.doctor.findings import Activity, Finding, Report, from_error, guarded
from anymo.doctor.stand_in import BusyError, StandIn, standing_in
from anymo.doctor.starting import Starter
from anymo.errors import AnymoError, SettingsError
from anymo.integrations.coding_agents.clients import NAMES
from anymo.internals import Internals
from anymo.status import advice_to_prune
from anymo.storage.checkouts import checkout_of
from anymo.storage.layout import StateFolder, personal_root
from anymo.storage.sites import Site
from anymo.storage.sqlite import waiting_at_most

_SECONDS_FOR_A_SERVER = 3
_ORDER = (
    "workspace",
    "clients",
    *NAMES,
    "hooks",
    "memory",
    "runs",
    "trust",
    "settings",
    "log",
    "index",
    "personal",
    "size",
)


def examine(site: Site | None) -> Report:
    """Check a workspace, the personal store and the clients. Without a site, the last two."""
    with standing_in() as stand_in, waiting_at_most(_SECONDS_FOR_A_SERVER):
        return _Examination(site, stand_in).run()


class _Examination:
    def __init__(self, site: Site | None, stand_in: StandIn) -> None:
        self._site = site
        self._stand_in = stand_in
        self._report = Report(workspace=str(site.root if site else personal_root()))
        self._activity: dict[str, Activity] = {}  # Empty if the log cannot be read.
        self._starter = Starter()

    def run(self) -> Report:
        found = [*guarded("personal", self._personal_store())]
        if self._site:
            found += guarded("workspace", self._project(self._site))
        for name in NAMES:
            found += guarded(name, self._client(name))
        if not self._report.clients:
            found.append(
                Finding("clients", "advice", "No client is connected.", "Run `anymo connect`.")
            )
        self._report.findings = self._tidied(found)
        return self._report

    def _personal_store(self) -> Iterator[Finding]:
        state = StateFolder(personal_root(), create=False)
        if not state.can_store:
            return
        yield from guarded("personal", files.check_access("personal", state))
        try:
            with self._stand_in.personal_store() as workspace:
                faults = [*contents.check_log("personal", workspace.internals, state)]
                yield from faults
                if not faults:
                    count = workspace.internals.memory.approved.count()
                    yield Finding("personal", "ok", f"{count:,} approved, and its log verifies.")
        except BusyError:
            yield _too_busy("personal")

    def _project(self, site: Site) -> Iterator[Finding]:
        state = site.state(create=False)
        yield from guarded("settings", files.check_settings(site.root, state))
        yield from guarded("log", files.check_access("log", state))
        yield from guarded("log", files.check_backlog(state))
        yield from guarded("log", files.check_unfinished(site.root, state))
        if state.path.is_dir():
            yield from guarded("index", files.check_views(site.root, state))
            yield from guarded("size", self._sizes(site, state))
        elif not _will_come_back(site):
            text = f"{site.home} has no .anymo/ folder, so nothing is stored for it yet."
            cure = 'Save a first memory with `anymo remember "TEXT"`.'
            yield Finding("workspace", "advice", text, cure)
        yield from guarded("log", self._contents(site, state))

    def _sizes(self, site: Site, state: StateFolder) -> Iterator[Finding]:
        sizes = self._report.sizes = files.sizes_of(site.root, state)
        each = ", ".join(f"{name} {size / 1e6:,.1f}" for name, size in sizes.items())
        yield Finding("size", "ok", f"{sum(sizes.values()) / 1e6:,.1f} MB ({each}).")

    def _contents(self, site: Site, state: StateFolder) -> Iterator[Finding]:
        personal = not site.is_an_agents
        try:
            with self._stand_in.project(site.root, state, personal=personal) as workspace:
                parts = workspace.internals
                if state.can_store:
                    yield from guarded("log", contents.check_log("log", parts, state))
                yield from guarded("trust", contents.check_trust(parts))
                yield from guarded("memory", contents.check_memory(parts))
                yield from guarded("memory", contents.check_pinned(parts))
                yield from guarded("memory", contents.check_stale(parts))
                yield from guarded("runs", contents.check_paused(parts))
                yield from guarded("settings", contents.check_extensions(parts))
                yield from guarded("settings", contents.check_sync(parts))
                yield from guarded("size", self._pruning(parts))
                yield from guarded("hooks", self._hooks(parts, state))
        except BusyError:
            yield _too_busy("log")

    def _pruning(self, parts: Internals) -> Iterator[Finding]:
        for cure in advice_to_prune(parts, self._report.sizes):
            yield Finding("size", "advice", "Some runs are over 90 days old.", cure)

    def _hooks(self, parts: Internals, state: StateFolder) -> Iterator[Finding]:
        try:
            self._activity = activity.activity_by_client(parts)
        except AnymoError as error:
            yield from_error("log", error)
        yield from activity.check_failures(parts, list(self._activity.values()), state.path)

    def _client(self, name: str) -> Iterator[Finding]:
        site = self._site
        here = site.root if site else None
        main = site.home if site and checkout_of(site.home) else here
        connections = list(connections_of(name, here=here, main=main))
        if not connections:
            return
        self._report.clients.append(self._activity.get(name, Activity(client=name)))
        for connection in connections:
            yield from guarded(name, self._starter.check(connection))
        if name in self._activity:
            yield from activity.describe(self._activity[name], self._hook_settings())

    def _hook_settings(self) -> HookSettings:
        if self._site:
            with suppress(SettingsError):  # Another check reports it.
                return load_local_settings(self._site.state(create=False).path).hooks
        return HookSettings()

    def _tidied(self, found: list[Finding]) -> list[Finding]:
        """In a fixed order, with real paths. A fault that stopped several checks is told once."""
        tidy: dict[tuple[str, str], Finding] = {}
        for finding in found:
            text = self._stand_in.with_real_paths(finding.text)
            cure = self._stand_in.with_real_paths(finding.cure)
            client = finding.check if finding.check in NAMES else ""
            tidy.setdefault((client, text), msgspec.structs.replace(finding, text=text, cure=cure))
        return sorted(tidy.values(), key=lambda finding: _ORDER.index(finding.check))


def _will_come_back(site: Site) -> bool:
    """Whether git's folder remembers a .anymo/ that has gone."""
    return site._replace(is_named=False).state(create=False).can_store


def _too_busy(check: str) -> Finding:
    text = "Not checked, since another process keeps writing to it."
    return Finding(check, "advice", text, "Run `anymo doctor` again when that has ended.")
