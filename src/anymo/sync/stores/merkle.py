"""A file as 0G Storage sees it: chunks, segments of chunks, and a Merkle tree over them."""

from typing import Any

from anymo.sync.chain.account import keccak

CHUNK = 256  # Bytes.
SEGMENT_CHUNKS = 1024
SEGMENT = CHUNK * SEGMENT_CHUNKS
_SEGMENT_HEIGHT = SEGMENT_CHUNKS.bit_length() - 1


class FileTree:
    """The Merkle tree of one file, whose root is the file's name on 0G."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.chunks = chunks_in(len(data))
        self.segments = _divide_up(self.chunks, SEGMENT_CHUNKS)
        self.padded_chunks = _padded(self.chunks)
        padded = data.ljust(self.padded_chunks * CHUNK, b"\0")
        leaves = [keccak(padded[at : at + CHUNK]) for at in range(0, len(padded), CHUNK)]
        self._levels = [leaves]
        while len(self._levels[-1]) > 1:
            self._levels.append(_parents(self._levels[-1]))
        self.root = self._levels[-1][0]

    def nodes(self) -> list[tuple[bytes, int]]:
        """List the root and height of each full subtree, largest first."""
        subtrees = []
        for height in reversed(range(len(self._levels))):
            full_nodes = self.padded_chunks >> height
            if full_nodes % 2 == 1:  # The last one has no full sibling.
                subtrees.append((self._levels[height][full_nodes - 1], height))
        return subtrees

    def submission(self, submitter: str) -> Any:
        """Describe the file in the form that the Flow contract takes."""
        tags = b""
        return (len(self.data), tags, self.nodes()), submitter

    def segment(self, index: int) -> bytes:
        """Return one segment's bytes, padded to whole chunks."""
        data = self.data[index * SEGMENT : (index + 1) * SEGMENT]
        return data.ljust(chunks_in(len(data)) * CHUNK, b"\0")

    def proof(self, index: int) -> dict[str, Any]:
        """Prove that a segment belongs to the root. In `path`, true marks a left child."""
        levels = self._levels[_SEGMENT_HEIGHT:-1]
        lemma = [levels[0][index]] if levels else []
        path = []
        for level in levels:
            sibling = index ^ 1
            if sibling < len(level):
                lemma.append(level[sibling])
                path.append(index % 2 == 0)
            index //= 2
        lemma.append(self.root)
        return {"lemma": [f"0x{node.hex()}" for node in lemma], "path": path}


def chunks_in(size: int) -> int:
    """Return how many chunks it takes to hold this many bytes."""
    return _divide_up(size, CHUNK)


def _padded(chunks: int) -> int:
    """Round up to a multiple of a sixteenth of the next power of two, as 0G does."""
    next_power_of_two = 1 << (chunks - 1).bit_length()
    unit = max(1, next_power_of_two // 16)
    return _divide_up(chunks, unit) * unit


def _parents(level: list[bytes]) -> list[bytes]:
    parents = [keccak(level[at] + level[at + 1]) for at in range(0, len(level) - 1, 2)]
    if len(level) % 2 == 1:
        parents.append(level[-1])  # A node without a sibling moves up as it is.
    return parents


def _divide_up(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor
