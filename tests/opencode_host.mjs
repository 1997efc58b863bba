// Loads a plugin as OpenCode does. Each line of stdin calls a handler, and its output is printed.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

const source = await readFile(process.argv[2], "utf8");
const exported = await import(`data:text/javascript,${encodeURIComponent(source)}`);
const [plugin] = Object.values(exported);
const handlers = await plugin({ directory: process.cwd(), worktree: process.cwd() });
for await (const line of createInterface({ input: process.stdin })) {
  const [name, input, output] = JSON.parse(line);
  await handlers[name]?.(input, output);
  console.log(JSON.stringify(output));
}
await handlers.dispose();
