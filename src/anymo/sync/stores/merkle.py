"""A file as 0G Storage sees it: chunks, segments, their tree, and its submission."""

from typing import Any

from anymo.sync.chain.account import keccak

CHUNK, SEGMENT_CHUNKS = 256, 1024
SEGMENT = CHUNK * SEGMENT_CHUNKS


class FileTree:
    def __init__(self, data: bytes) -> None:
        self.data, self.chunks = data, chunks_in(len(data))
        unit = max(1, (1 << (self.chunks - 1).bit_length()) // 16)
        self.padded_chunks = -(-self.chunks // unit) * unit
        padded = data.ljust(self.padded_chunks * CHUNK, b"\0")
        level = [keccak(padded[at : at + CHUNK]) for at in range(0, len(padded), CHUNK)]
        self._levels = [level]
        while len(level) > 1:
            pairs = (level[at : at + 2] for at in range(0, len(level), 2))
            level = [keccak(b"".join(pair)) if len(pair) == 2 else pair[0] for pair in pairs]
            self._levels.append(level)
        self.root = level[0]

    def nodes(self) -> list[tuple[bytes, int]]:
        """The roots and heights of the full subtrees, largest first."""
        heights = [h for h in reversed(range(len(self._levels))) if self.padded_chunks >> h & 1]
        return [(self._levels[h][(self.padded_chunks >> h) - 1], h) for h in heights]

    def submission(self, submitter: str) -> Any:
        return (len(self.data), b"", self.nodes()), submitter

    def segment(self, index: int) -> bytes:
        data = self.data[index * SEGMENT : (index + 1) * SEGMENT]
        return data.ljust(chunks_in(len(data)) * CHUNK, b"\0")

    def proof(self, index: int) -> dict[str, Any]:
        """From a segment to the root. In `path`, true means that the node is the left one."""
        levels = self._levels[SEGMENT_CHUNKS.bit_length() - 1 : -1]
        lemma, path = [levels[0][index]] if levels else [], []
        for level in levels:
            if index ^ 1 < len(level):
                lemma.append(level[index ^ 1])
                path.append(index % 2 == 0)
            index //= 2
        return {"lemma": [f"0x{node.hex()}" for node in (*lemma, self.root)], "path": path}


def chunks_in(size: int) -> int:
    return -(-size // CHUNK)
