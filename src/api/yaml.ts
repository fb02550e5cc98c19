/** The one YAML boundary. Text is read as kubectl reads it, and written so that every YAML reader agrees on it. */
export type { YamlDocument } from './yaml/compose.js';
export { YamlError, type YamlErrorCode } from './yaml/error.js';
export { parseStoredYaml, parseYaml, parseYamlDocuments, type YamlStream } from './yaml/parse.js';
export { stringifyYaml, type RecentBlocks } from './yaml/stringify.js';
export type { YamlPath } from './yaml/values.js';
