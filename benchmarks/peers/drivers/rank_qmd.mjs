// Reads [folder, queries] pairs and prints each query's paths. searchLex is what `qmd search` runs.
import { json } from "node:stream/consumers";

const { createStore } = await import(process.argv[2]);
const answers = [];
for (const [path, texts] of await json(process.stdin)) {
  const config = { collections: { all: { path, pattern: "**/*" } } };
  const store = await createStore({ dbPath: ":memory:", config });
  await store.update();
  for (const text of texts) {
    const hits = await store.searchLex(text, { limit: 10 });
    answers.push(hits.map((hit) => hit.filepath.replace("qmd://all/", "")));
  }
  await store.close();
}
console.log(JSON.stringify(answers));
