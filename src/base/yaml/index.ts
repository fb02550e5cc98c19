/**
 * The entry point for YAML. Text is read as kubectl reads it, and written so that YAML 1.1 and 1.2 readers agree on it.
 */
export type { YamlDocument } from './compose.js';
export { YamlError, type YamlErrorCode } from './error.js';
export { parseStoredYaml, parseYaml, parseYamlDocuments, type YamlStream } from './parse.js';
export { stringifyYaml, type BlockCache } from './stringify.js';
export type { YamlPath } from './values.js';
