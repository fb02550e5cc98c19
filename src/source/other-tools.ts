import { type Diagnostic, warningAt } from '../api/diagnostics.js';
import { TOOL_NAMES, toolOf } from '../api/kubernetes/other-tools.js';
import { groupBy } from '../base/collections.js';
import { isObject } from '../base/json.js';
import { shortList } from '../base/words.js';
import { parseYamlDocuments } from '../base/yaml/index.js';
import { readText } from './files/read.js';
import type { SelectedFiles } from './files/select.js';
import type { SourceFile } from './files/source-file.js';
import type { ParsedFile } from './parse/parse-file.js';

const BUNDLE_KEYS = [
  'namespace',
  'defaultNamespace',
  'helm',
  'kustomize',
  'yaml',
  'targetCustomizations',
  'dependsOn',
  'diff',
];

/** Whether a file configures a Rancher Fleet bundle. gitmada's own fleet.yaml has a `kind`. */
function isBundleFile(file: SourceFile): boolean {
  const text = /(^|\/)fleet\.ya?ml$/.test(file.path) && readText(file);
  const value = typeof text === 'string' && parseYamlDocuments(text).documents[0]?.value;
  return isObject(value) && !('kind' in value) && BUNDLE_KEYS.some((key) => key in value);
}

/** Warns once of each file with objects or settings that only Flux, Argo CD or Fleet acts on. */
export function otherToolWarnings(parts: readonly ParsedFile[], { files, unread }: SelectedFiles): Diagnostic[] {
  const objects = parts.flatMap(({ templates }) => templates.filter(({ manifest }) => toolOf(manifest)));
  const ofObjects = [
    ...groupBy(objects, ({ location, manifest }) => `${toolOf(manifest)} ${location.file}`).values(),
  ].flatMap((alike) => {
    const tool = toolOf(alike[0]?.manifest);
    const names = [...new Set(alike.map(({ manifest }) => `${manifest.kind} ${manifest.metadata.name}`))];
    if (!tool) return [];
    const message = `${shortList(names, 3)} can only be acted on by ${TOOL_NAMES[tool]}, on clusters that run it. To have gitmada deploy what is named there, run "gitmada import ${tool} DIR".`;
    return warningAt(alike[0]?.location, 'OtherToolObject', message);
  });
  const ofBundles = [...files, ...unread].filter(isBundleFile).map(({ path }) => {
    const message =
      'The file configures a Fleet bundle, and gitmada ignores its namespace, values and targets. Run "gitmada import fleet DIR" to convert them.';
    return warningAt({ file: path, line: 1 }, 'OtherToolObject', message);
  });
  return [...ofObjects, ...ofBundles];
}
