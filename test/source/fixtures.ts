import { createHash } from 'node:crypto';
import { expect } from 'vitest';
import { stringifyYaml } from '../../src/base/yaml/index.js';
import type { SourceFile } from '../../src/source/files/source-file.js';
import { SourceLoader } from '../../src/source/loader.js';

/** Text, bytes, a manifest, or an entry that is no plain file. */
export type Tree = Record<string, string | Uint8Array | Record<string, any>>;

export const link = (target: string) => ({ entry: 'symlink', target });
export const submodule = { entry: 'submodule', target: '' };

export function filesOf(tree: Tree): SourceFile[] {
  return Object.entries(tree).map(([path, content]: [string, any]) => {
    const isRaw = typeof content === 'string' || content instanceof Uint8Array;
    const bytes = Buffer.from(isRaw ? content : (content.target ?? stringifyYaml(content)));
    return {
      path,
      kind: content.entry ?? 'file',
      id: createHash('sha1').update(bytes).digest('hex'),
      read: () => bytes,
    };
  });
}

export const load = (tree: Tree) => new SourceLoader().load(filesOf(tree));

export async function sourceOf(tree: Tree) {
  const { source, diagnostics } = await load(tree);
  expect(diagnostics.filter(({ severity }) => severity === 'error')).toEqual([]);
  return source!;
}

export const keysOf = async (tree: Tree) => [...(await sourceOf(tree)).templates.keys()];

export const manifestOf = async (content: Tree[string]): Promise<any> =>
  [...(await sourceOf({ 'a.yaml': content })).templates.values()][0]!.variants[0].manifest;

/** The errors of a source that must be refused. */
export async function errorsOf(tree: Tree) {
  const { source, diagnostics } = await load(tree);
  expect(source).toBeUndefined();
  return diagnostics.filter(({ severity }) => severity === 'error');
}

export const placesOf = async (tree: Tree) =>
  (await errorsOf(tree)).map(({ file, line, code }) => `${file}:${line} ${code}`);

export const configMap = (name: string) =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  greeting: héllo\n`;

export const object = (apiVersion: string, kind: string, metadata = {}, rest = {}) => ({
  apiVersion,
  kind,
  metadata: { name: 'a', ...metadata },
  ...rest,
});

export const crd = (kind: string, scope: string) =>
  object(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    { name: `${kind.toLowerCase()}s.example.com` },
    { spec: { group: 'example.com', scope, names: { kind } } },
  );
