"""The size of a base install, and of the MCP tool schemas."""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from targets import Row


async def schema_bytes(folder: str) -> int:
    arguments = ["-m", "anymo", "mcp-serve", "--allow-propose", "--workspace", folder]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        tools = (await client.list_tools()).tools
    return len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]))


def measure(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        install = ["pip", "install", "--quiet", "--target", scratch, str(Path(__file__).parents[1])]
        subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
        size = sum(path.stat().st_size for path in Path(scratch).rglob("*") if path.is_file())
        return [
            Row("Base install with dependencies, MB", size / 1e6, at_most=100),
            Row("MCP tool schemas, bytes", asyncio.run(schema_bytes(scratch)), at_most=5000),
        ]
