"""Reads the neutral format, which has one message on each line."""

from collections.abc import Iterator

from anymo.integrations.coding_agents.transcripts.records import Line, Record, Tally, text_at
from anymo.log.runs.conversations import message


class NeutralReader:
    """Turns each line into a record, whatever the lines around it."""

    def __init__(self, file_name: str, tally: Tally) -> None:
        self._file_name = file_name
        self._tally = tally

    def read(self, line: Line) -> Iterator[Record]:
        """Yield what a line adds."""
        fields = {name.lower(): value for name, value in line.items()}
        speaker = text_at(fields, "speaker") or "unknown"
        entries = message(speaker, text_at(fields, "text"), text_at(fields, "id"))
        if not entries:
            self._tally.pass_over(line)
            return
        conversation = text_at(fields, "conversation") or self._file_name
        dated = self._tally.dated(entries, fields)
        yield Record(client="", conversation=conversation, entries=dated)
