import { posix } from 'node:path';
import { z } from 'zod';
import { type JsonObject, isObject } from '../../../base/json.js';
import { ANNOTATIONS } from '../../kubernetes/well-known.js';
import { passedAnnotationsOf } from '../chart-annotations.js';
import type { Chart } from '../chart.js';
import { fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsLabel, dnsSubdomain } from './names.js';
import { clusterAffinity } from './selectors.js';

/** A path relative to the top of the source, normalized. The top itself becomes ''. */
export const sourcePath = z
  .string()
  .refine(
    (path) => !/^(\/|[A-Za-z]+:|\.\.(\/|$))|\\/.test(posix.normalize(path)),
    'must be a path within the source, from its top, such as apps/web.',
  )
  .transform((path) => posix.normalize(path).replace(/^\.\/?$|\/$/, ''));

export const EXACT_VERSION = /^v?\d+\.\d+\.\d+(-[\dA-Za-z.-]+)?(\+[\dA-Za-z.-]+)?$/;
export const CHART_NAME = /^[A-Za-z\d][\w.-]*$/;
/** A chart repository's URL. User names, queries and fragments are refused, because they could hold credentials. */
export const REPOSITORY = /^(https?|oci):\/\/[\w.:[\]-]+(\/[\w.~%+/-]*)?$/;

const values = z.custom<JsonObject>(isObject, 'must be a mapping.');
const valuesFiles = z.array(sourcePath).default([]);
const version = z.string().regex(EXACT_VERSION, 'must be an exact version such as 1.2.3, not a range.').optional();

const RELEASE_NAME_LIMIT = 53;

const spec = fields({
  path: sourcePath
    .optional()
    .describe("A chart's folder or `.tgz` file, relative to the top of the source. Set either this or `repository`."),
  repository: z
    .string()
    .regex(REPOSITORY, 'must be an https://, http:// or oci:// URL without credentials.')
    .optional()
    .describe('An `https://`, `http://` or `oci://` URL, without credentials.'),
  chart: z
    .string()
    .regex(CHART_NAME, 'must be the name of a chart, such as cert-manager.')
    .optional()
    .describe("The chart's name in the repository. An `oci://` URL can end in the name instead."),
  version: version.describe("The chart's exact version. Required with `repository`."),
  plainHttp: z.boolean().optional().describe('Set this if the OCI registry has no TLS.'),
  releaseName: dnsSubdomain
    .max(RELEASE_NAME_LIMIT)
    .optional()
    .describe("The release's name, which most charts name their objects after. Defaults to the Chart's name."),
  valuesFiles: valuesFiles.describe(
    'Files of Helm values, relative to the top of the source. They are merged in order, and `values` over them.',
  ),
  values: values.optional().describe('Helm values for every cluster.'),
  valuesByCluster: z
    .array(
      fields({
        targetCluster: clusterAffinity.describe('The clusters that get these values.'),
        version: version.describe("The chart's exact version on these clusters. The last entry that sets one wins."),
        valuesFiles: valuesFiles.describe("Files of Helm values to merge, before this entry's `values`."),
        values: values.optional().describe('The Helm values to merge.'),
      }),
    )
    .default([])
    .describe(
      'Every entry that matches a cluster is merged over `values`, in order. Each distinct result is rendered once.',
    ),
  kubeVersion: z
    .string()
    .regex(/^v?\d+\.\d+(\.\d+([-+][\w.+-]+)?)?$/, 'must be a version such as 1.31.0.')
    .optional()
    .describe("The version for `.Capabilities.KubeVersion`. Defaults to each cluster's own."),
  apiVersions: z
    .array(z.string().regex(/^[a-z\d][\w./-]*$/, 'must be GROUP/VERSION or GROUP/VERSION/KIND.'))
    .default([])
    .describe('Extra entries for `.Capabilities.APIVersions`, as GROUP/VERSION or GROUP/VERSION/KIND.'),
  disableHooks: z.boolean().default(false).describe("Leaves out all of the chart's hooks."),
  skipCRDs: z
    .boolean()
    .default(false)
    .describe("Leaves out the chart's `crds/` folder, but not CRDs in its templates."),
}).check(
  rule((written, reject) => {
    written.valuesByCluster.forEach((entry, index) => {
      const path = ['valuesByCluster', index];
      if (entry.version !== undefined && written.path !== undefined)
        reject([...path, 'version'], 'cannot be combined with path. Use a repository, or a Chart for each path.');
      if (!entry.values && entry.version === undefined && entry.valuesFiles.length === 0)
        reject(path, 'changes nothing. Give it values, valuesFiles or a version.', 'MissingField');
    });
    if (written.path !== undefined) {
      for (const field of ['repository', 'chart', 'version', 'plainHttp'] as const)
        if (written[field] !== undefined) reject([field], 'cannot be combined with path. Keep one of them.');
    } else if (written.repository === undefined) {
      reject([], 'names no chart. Give it a path, or a repository, chart and version.', 'MissingField');
    } else {
      if (written.version === undefined) reject(['version'], 'is required with a repository. Add it.', 'MissingField');
      if (written.chart === undefined && !/^oci:\/\/.+\/[A-Za-z\d][\w.-]*\/?$/.test(written.repository))
        reject(['chart'], 'is required with this repository. Add it.', 'MissingField');
    }
  }),
);

function originOf({ path, repository = '', chart, version = '', plainHttp }: z.output<typeof spec>): Chart['origin'] {
  if (path !== undefined) return { path };
  const url = repository.replace(/\/+$/, '');
  const slash = url.lastIndexOf('/');
  return chart === undefined
    ? { repository: url.slice(0, slash), name: url.slice(slash + 1), version, plainHttp }
    : { repository: url, name: chart, version, plainHttp };
}

export const chartSchema: z.ZodType<Omit<Chart, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsLabel.max(RELEASE_NAME_LIMIT)),
  spec: spec.describe('The chart and its values.'),
})
  .transform(({ metadata: { name, namespace = 'default', labels, annotations }, spec: written }) => ({
    name,
    namespace,
    releaseName: written.releaseName ?? name,
    labels,
    run: annotations?.[ANNOTATIONS.run],
    passed: passedAnnotationsOf(annotations),
    origin: originOf(written),
    valuesFiles: written.valuesFiles,
    values: written.values ?? {},
    valuesByCluster: written.valuesByCluster.map((entry) => ({ ...entry, values: entry.values ?? {} })),
    substitute:
      annotations?.[ANNOTATIONS.substitute] === undefined ? undefined : annotations[ANNOTATIONS.substitute] === 'true',
    kubeVersion: written.kubeVersion,
    apiVersions: written.apiVersions,
    disableHooks: written.disableHooks,
    skipCRDs: written.skipCRDs,
  }))
  .describe('One Helm release, in the namespace of this object. The name has at most 53 characters.');
