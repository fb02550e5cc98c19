// node long-string.js MODULE FILE ACTION: reads or writes FILE's document 50 times and keeps the results, as a hub or an
// agent keeps its Works. Prints the growth of the process's peak memory, in MB.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

const [module, file, action] = process.argv.slice(2);
const { parseStoredYaml, parseYamlDocuments, stringifyYaml } = await import(module);
const bytes = readFileSync(file);
const blocks = new Map();
const ACTIONS = {
  manifest: (text) => parseYamlDocuments(text).documents[0].value,
  work: parseStoredYaml,
  line(text) {
    const [document] = parseYamlDocuments(text).documents;
    assert(document.lineOf(['kind']) > 1);
    return document;
  },
  // The file is JSON here, so that only the writing is measured. Hashing a Work turns its text into bytes.
  write: (text) => Buffer.from(stringifyYaml(JSON.parse(text), blocks)),
};

const before = process.resourceUsage().maxRSS;
const kept = Array.from({ length: 50 }, () => ACTIONS[action](bytes.toString()));
assert(kept.every(Boolean));
console.log((process.resourceUsage().maxRSS - before) / 1024);
