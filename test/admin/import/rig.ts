import { expect } from 'vitest';
import { convert } from '../../../src/admin/import/convert.js';
import { Repository } from '../../../src/admin/import/read/repository.js';
import type { Tool } from '../../../src/api/kubernetes/other-tools.js';
import { parseYamlDocuments, stringifyYaml } from '../../../src/base/yaml/index.js';
import { decideOffline } from '../../../src/fleet/loading.js';
import { type Tree, filesOf } from '../../source/fixtures.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster } from '../../support/manifests.js';

export const yaml = (...objects: object[]) => objects.map((object) => stringifyYaml(object)).join('---\n');

export const deployment = (name: string, metadata = {}, container = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, ...metadata },
  spec: {
    replicas: 1,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { containers: [{ name: 'main', image: 'web:1', ...container }] },
    },
  },
});

export const configMap = (name: string, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

/** A chart whose one ConfigMap is named after the release, and holds all values. */
export const echoChart = (folder: string) => ({
  [`${folder}/Chart.yaml`]: 'apiVersion: v2\nname: echo\nversion: 1.0.0\n',
  [`${folder}/templates/echo.yaml`]:
    'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  values: {{ toJson .Values | quote }}\n',
});

export async function imported(tool: Tool, tree: Tree) {
  const result = await convert(tool, new Repository(filesOf(tree), { name: 'repo' }), { env: process.env });
  const text = (path: string) => Buffer.from(result.files.get(path) ?? '').toString();
  return {
    ...result,
    text,
    documents: (path: string): any[] => parseYamlDocuments(text(path)).documents.map(({ value }) => value),
    places: result.findings.map(({ file, line, code }) => `${file}:${line} ${code}`),
    held: result.entries.filter(({ heldBy }) => heldBy).map(({ path }) => path),

    /** What a hub decides for the new source, with these Clusters added by their labels. */
    async decided(clusters: Record<string, Record<string, string>> = {}, annotations = {}) {
      const added = Object.entries(clusters).map(([name, labels]) => [
        `clusters/${name}.yaml`,
        { ...cluster(name), metadata: { name, labels, annotations } },
      ]);
      const { decision, diagnostics } = await decideOffline(
        filesOf(Object.fromEntries([...result.files, ...added])),
        0,
      );
      expect(diagnostics.filter(({ severity, code }) => severity === 'error' || code === 'OtherToolObject')).toEqual(
        [],
      );
      const fleet = Object.assign(new InMemoryFleet(), { ledger: decision!.ledger });
      return Object.assign(fleet, {
        values: (on: string, release: string) => JSON.parse(fleet.manifest(on, release).data.values),
        annotations: (on: string, name: string) => fleet.manifest(on, name).metadata.annotations,
        names: (on: string) =>
          fleet
            .works(on)
            .map(({ manifest: { metadata } }) => [metadata.namespace, metadata.name].filter(Boolean).join('/'))
            .sort(),
      });
    },
  };
}

/** The line of the first place where a file has some text. */
export const lineOf = (tree: Tree, file: string, text: string) =>
  `${file}:${(tree[file] as string).split('\n').findIndex((line) => line.includes(text)) + 1}`;
