// Prints AgentAnchor.json. `make contract` runs it with the pinned compiler and library.
const fs = require("fs");
const solc = require("solc");

const content = fs.readFileSync(`${__dirname}/AgentAnchor.sol`, "utf8");
const settings = {
  evmVersion: "cancun",
  optimizer: { enabled: true, runs: 200 },
  viaIR: true,
  metadata: { appendCBOR: false }, // So that a comment does not change the code.
};
const outputSelection = { "*": { "*": ["abi", "evm.bytecode", "evm.deployedBytecode"] } };
const input = {
  language: "Solidity",
  sources: { "AgentAnchor.sol": { content } },
  settings: { ...settings, outputSelection },
};
const read = (path) => ({ contents: fs.readFileSync(require.resolve(path), "utf8") });
const output = JSON.parse(solc.compile(JSON.stringify(input), { import: read }));
for (const error of (output.errors || []).filter((each) => each.severity === "error")) {
  throw new Error(error.formattedMessage);
}
const { abi, evm } = output.contracts["AgentAnchor.sol"].AgentAnchor;
const library = require("@openzeppelin/contracts/package.json").version;
console.log(JSON.stringify({
  compiler: solc.version(), openzeppelin: library, settings, abi,
  bytecode: evm.bytecode.object, runtime: evm.deployedBytecode.object,
}));
