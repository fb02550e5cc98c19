import { type Diagnostic, type SourceLocation, errorAt } from '../../api/diagnostics.js';
import { groupBy } from '../../base/collections.js';
import { type Json, isObject, stringAt, valueAt } from '../../base/json.js';
import { type YamlDocument, parseYamlDocuments } from '../../base/yaml/index.js';
import { BuildError, fail } from '../build/failure.js';
import { forGeneratedSecret } from '../build/generated-secrets.js';
import { scalarsIn, redactStderr } from '../build/stderr.js';
import { type BuildOptions, Workspace, readInput } from '../build/workspace.js';
import { decodeFile } from '../files/read.js';
import { type ParsedFile, readDocument } from '../parse/parse-file.js';
import type { KustomizationInputs } from './inputs.js';

const NO_GENERATOR = 'In place of a secretGenerator, list a Secret that is encrypted with SOPS and age.';

interface WorkspaceFile {
  readonly path: string;
  readonly role: string;
  readonly content: Buffer;
  readonly text: string;
}

/** What Kustomize printed, one YAML document at a time, or why it failed. Plain JSON, which the ledger stores. */
export type KustomizeOutput =
  { readonly documents: readonly { readonly text: string }[] } | { readonly failure: Diagnostic };

async function readFiles(inputs: KustomizationInputs, options: BuildOptions): Promise<WorkspaceFile[]> {
  const given: WorkspaceFile[] = [];
  for (const file of inputs.files.values()) {
    const content = await readInput(file, options);
    const text = decodeFile(file.path, content);
    given.push({
      path: file.path,
      role: file.role,
      content,
      text: typeof text === 'string' ? text : content.toString(),
    });
  }
  return given;
}

const resourcesIn = (given: readonly WorkspaceFile[]): ({ path: string } & ReturnType<typeof parseYamlDocuments>)[] =>
  given.filter(({ role }) => role === 'resource').map(({ path, text }) => ({ path, ...parseYamlDocuments(text) }));

/** Runs Kustomize in a workspace that holds only these files. */
export async function runKustomize(inputs: KustomizationInputs, options: BuildOptions): Promise<KustomizeOutput> {
  const given = await readFiles(inputs, options);
  const outcome = await Workspace.use(options, async (workspace) => {
    for (const { path, content } of given) await workspace.write(`source/${path}`, content);
    return workspace.run('kustomize', [
      'build',
      '--load-restrictor=LoadRestrictionsRootOnly',
      `./source/${inputs.folder}`,
    ]);
  });
  if ('output' in outcome) return { documents: outcome.output.split(/^(?=---$)/m).map((text) => ({ text })) };
  for (const { path, errors } of resourcesIn(given))
    if (errors[0]) return { failure: errorAt({ file: path, line: errors[0].line }, errors[0].code, errors[0].reason) };
  // Kustomize prefixes its error once for each level of nested kustomizations. Only the text after the last prefix
  // gives the cause.
  const cause = outcome.stderr.replace(/^[^]*(recursed accumulation of path '[^']*'|accumulating resources): /, '');
  const reason = redactStderr(cause.replace(/(?<![\w/.-])source\//g, ''), given.flatMap(secretsIn));
  const location = fileNamedIn(outcome.stderr, given) ?? { file: inputs.file, line: 1 };
  return { failure: errorAt(location, 'KustomizeFailed', `Kustomize cannot build ${inputs.file}: ${reason}`) };
}

/** Parses a build. Each object gets the location of the file that it most likely came from. */
export async function readKustomizeOutput(
  inputs: KustomizationInputs,
  output: KustomizeOutput,
  options: BuildOptions,
): Promise<ParsedFile> {
  if ('failure' in output) throw new BuildError(output.failure);
  const root = { file: inputs.file, line: 1 };
  const resources = resourcesIn(await readFiles(inputs, options));
  const written = resources.flatMap(({ path, documents }) => documents.map((document) => ({ path, document })));
  const byKind = groupBy(written, ({ document }) => stringAt(document.value, 'kind'));
  const parsed: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
  const { documents, errors } = parseYamlDocuments(output.documents.map(({ text }) => text).join(''));
  if (errors[0]) fail(root, errors[0].code, `In the output of Kustomize: ${errors[0].reason}`);
  for (const document of documents) {
    const origin = guessOrigin(document.value, byKind.get(stringAt(document.value, 'kind')) ?? []);
    const lineOf: YamlDocument['lineOf'] = (path) => origin?.document.lineOf(path) ?? 1;
    const read: ParsedFile = { ...parsed, diagnostics: [] };
    readDocument(origin?.path ?? root.file, { value: document.value, duplicateKeys: [], lineOf }, read);
    for (const each of read.diagnostics)
      parsed.diagnostics.push(origin ? each : forGeneratedSecret(each, document.value, NO_GENERATOR));
  }
  const diagnostics = parsed.diagnostics.map((each) =>
    each.severity === 'error' ? { ...each, message: `${each.message} (As built by ${inputs.file}.)` } : each,
  );
  return { ...parsed, templates: parsed.templates.map((each) => each.builtFrom(inputs.file)), diagnostics };
}

/**
 * Guesses which written object a built object came from, by name, which may have gained a prefix or a suffix. Kustomize
 * can annotate each origin, but only if the kustomization is edited to ask for that.
 */
function guessOrigin<Written extends { readonly document: YamlDocument }>(
  built: Json,
  candidates: readonly Written[],
): Written | undefined {
  const name = stringAt(built, 'metadata', 'name') ?? '';
  const likeness = ({ document: { value } }: Written): number => {
    const written = stringAt(value, 'metadata', 'name') ?? '';
    const sameNamespace = stringAt(value, 'metadata', 'namespace') === stringAt(built, 'metadata', 'namespace');
    return written !== '' && name.includes(written) ? 2 * written.length + Number(sameNamespace) : 0;
  };
  let best: [Written | undefined, number] = [undefined, 0];
  for (const candidate of candidates) if (likeness(candidate) > best[1]) best = [candidate, likeness(candidate)];
  return best[0];
}

/** The last source file that Kustomize's error names. If the error names a folder, that folder's kustomization file. */
function fileNamedIn(stderr: string, given: readonly WorkspaceFile[]): SourceLocation | undefined {
  const named = [...stderr.matchAll(/source\/([^\s'":]+)/g)].flatMap(([, path]) =>
    given.filter(
      (each) => each.path === path || (each.role === 'kustomization' && each.path.replace(/\/[^/]*$/, '') === path),
    ),
  );
  const last = named.at(-1);
  return last && { file: last.path, line: 1 };
}

/**
 * The values in a file that may end up in a Secret, through a manifest, a patch or a generator. They are redacted from
 * error messages.
 */
function secretsIn({ role, text }: Pick<WorkspaceFile, 'role' | 'text'>): string[] {
  if (role === 'secret') return [text, ...text.split('\n').map((line) => line.replace(/^[^=]*=/, ''))];
  if (!/secret|\/(data|stringData)\b/i.test(text)) return [];
  const { documents, errors } = parseYamlDocuments(text);
  const within = (value: Json | undefined): string[] => {
    if (typeof value === 'string')
      return value.includes('\n') && value !== text ? secretsIn({ role, text: value }) : [];
    if (typeof value !== 'object' || value === null) return [];
    const literals = scalarsIn(valueAt(value, 'literals')).map((literal) => literal.replace(/^[^=]*=/, ''));
    const isSecret = stringAt(value, 'kind') === 'Secret';
    const held =
      isObject(value) && isSecret ? [value.data, value.stringData] : [stringAt(value, 'op') && valueAt(value, 'value')];
    return [...literals, ...held.flatMap(scalarsIn), ...Object.values(value).flatMap(within)];
  };
  return errors.length > 0 ? [text] : documents.flatMap(({ value }) => within(value));
}
