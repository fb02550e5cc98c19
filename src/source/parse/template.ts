import { z } from 'zod';
import type { SourceLocation } from '../../api/diagnostics.js';
import { withoutAgentMetadata } from '../../api/kubernetes/agent-metadata.js';
import { isSkippedHook, syncPhasesOf } from '../../api/kubernetes/foreign-hooks.js';
import { namedHook } from '../../api/kubernetes/hook-jobs.js';
import { groupKindOf, groupOf, keyOfManifest, type Manifest } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { withoutTokens } from '../../api/protocol/chart-tokens.js';
import type { Hook } from '../../api/source/chart.js';
import { checkJobTemplate, misplacedAnnotations } from '../../api/source/schemas/misplaced-annotations.js';
import { checkSchema, type FieldProblem } from '../../api/source/schemas/check.js';
import { metadata } from '../../api/source/schemas/metadata.js';
import { dnsLabel, dnsSubdomain, objectName } from '../../api/source/schemas/names.js';
import type { Template, Variant } from '../../api/source/source.js';
import { digest, objectAt, stringAt, type JsonObject } from '../../base/json.js';
import { suggest } from '../../base/suggest.js';
import { isNeverPropagated, pruneManifest } from '../../kinds/prune.js';
import { BUILT_IN_KINDS, builtInScope, type Scopes } from '../../kinds/scope.js';
import { duplicateVariableWarnings } from '../../kinds/duplicates.js';
import { foldSecret, secretProblems } from '../../kinds/secret.js';
import { withoutNullMetadata } from './null-metadata.js';
import { hookWarnings } from './skipped-hooks.js';

type Typed = JsonObject & { apiVersion: string; kind: string };

export type ParsedHook = Pick<Hook, 'events' | 'weight'> & { readonly template: ParsedTemplate };

/**
 * A template as parsed from one file, before its namespace is known. Whether its kind is namespaced may depend on a CRD
 * in another file, so `resolve` is called once all files have been read.
 */
export class ParsedTemplate {
  #resolved?: Template;
  #kustomization?: string;

  constructor(
    readonly manifest: Manifest,
    readonly location: SourceLocation,
    /** The namespace to use if the manifest names none, such as a Chart's namespace. Absent means `default`. */
    private readonly defaultNamespace?: string,
    /** See these fields of `Variant`. */
    private readonly ofChart: { readonly hooks?: readonly ParsedHook[]; readonly isInCrds?: boolean } = {},
  ) {}

  get #flags(): Pick<Variant, 'isInCrds'> {
    return this.ofChart.isInCrds ? { isInCrds: true } : {};
  }

  get hooks(): readonly ParsedHook[] {
    return this.ofChart.hooks ?? [];
  }

  /** Another version of a Chart's record. */
  asRecord(manifest: Manifest, hooks: readonly ParsedHook[]): ParsedTemplate {
    return new ParsedTemplate(manifest, this.location, this.defaultNamespace, { hooks });
  }

  /** The same template, as the output of this kustomization file. */
  builtFrom(kustomization: string): ParsedTemplate {
    const built = new ParsedTemplate(this.manifest, this.location, this.defaultNamespace, this.ofChart);
    built.#kustomization = kustomization;
    return built;
  }

  /**
   * Fills in the default namespace, or drops the namespace if the kind is cluster-scoped. Repeated calls return the
   * same Template object while the result is unchanged, because later stages cache by object identity.
   */
  resolve(scopes: Scopes): Template {
    const { namespace: written, ...metadata } = this.manifest.metadata;
    const scoped = scopes.namespaceOf(this.manifest, written);
    const namespace = scoped === undefined ? undefined : (written ?? this.defaultNamespace ?? scoped);
    const hooks = this.ofChart.hooks?.map((hook) => resolveHook(hook, scopes));
    const last = this.#resolved?.variants[0];
    const sameHooks = hooks?.every(({ manifest }, index) => manifest === last?.hooks?.[index]?.manifest) ?? true;
    if (this.#resolved && last?.manifest.metadata.namespace === namespace && sameHooks) return this.#resolved;
    const manifest = { ...this.manifest, metadata: namespace === undefined ? metadata : { ...metadata, namespace } };
    const origin = { location: this.location, ...(this.#kustomization && { kustomization: this.#kustomization }) };
    const variant = { manifest, digest: digest(manifest), ...origin, ...this.#flags, ...(hooks && { hooks }) };
    return (this.#resolved = { key: keyOfManifest(manifest), variants: [variant] });
  }
}

export function resolveHook({ template, ...hook }: ParsedHook, scopes: Scopes): Hook {
  const [{ manifest, location }] = template.resolve(scopes).variants;
  return { ...hook, manifest, location };
}

const NAMED_BY_LABEL = z.object({ metadata: metadata(dnsLabel) });
const NAMED_BY_SUBDOMAIN = z.object({ metadata: metadata(dnsSubdomain) });
const NAMED_FREELY = z.object({ metadata: metadata(objectName) });

export function readTemplate(
  document: Typed,
  location: SourceLocation,
  report: (problem: FieldProblem) => void,
): ParsedTemplate | undefined {
  const object = withoutNullMetadata(syncPhasesOf(document).length > 0 ? namedHook(document) : document, report);
  if (isNeverPropagated(object)) {
    const message = `A ${object.kind} belongs to one cluster and is never propagated. Remove it.`;
    report({ severity: 'warning', path: ['kind'], code: 'NeverPropagated', message });
    return undefined;
  }
  hookWarnings(object).forEach(report);
  // A hook that is never applied, such as a `pre-delete` hook, often has only a `generateName`. It was warned of above,
  // so drop it here, before the missing name is reported as an error.
  if (isSkippedHook(object) && !stringAt(object, 'metadata', 'name')) return undefined;
  const isSecret = groupKindOf(object) === 'Secret';
  const problems = [
    ...typeProblems(object),
    ...checkSchema(schemaOf(object), withoutTokens({ metadata: object.metadata ?? undefined })).problems,
    ...misplacedAnnotations(object, object),
    ...checkJobTemplate(object),
    ...duplicateVariableWarnings(object),
    ...(isSecret ? secretProblems(object) : []),
  ];
  problems.forEach(report);
  if (problems.some(({ severity }) => severity !== 'warning')) return undefined;
  const written = Object.entries(objectAt(object, 'metadata') ?? {}).filter(
    ([, value]) => value !== null && value !== '',
  );
  const manifest = { ...object, metadata: Object.fromEntries(written) } as Manifest;
  return new ParsedTemplate(
    withoutChartAnnotations(withoutAgentMetadata(pruneManifest(isSecret ? foldSecret(manifest) : manifest))),
    location,
  );
}

const CHART_ANNOTATIONS: readonly string[] = [
  ANNOTATIONS.chart,
  ANNOTATIONS.chartLabels,
  ANNOTATIONS.hook,
  ANNOTATIONS.deleteHook,
];

/**
 * Removes the annotations that tie an object to a Chart. A user may export a chart's live object into the source, and
 * that copy does not belong to the Chart.
 */
function withoutChartAnnotations(manifest: Manifest): Manifest {
  const { annotations = {}, ...metadata } = manifest.metadata;
  const kept = Object.entries(annotations).filter(([key]) => !CHART_ANNOTATIONS.includes(key));
  if (kept.length === Object.keys(annotations).length) return manifest;
  return { ...manifest, metadata: kept.length > 0 ? { ...metadata, annotations: Object.fromEntries(kept) } : metadata };
}

function schemaOf(object: Typed): z.ZodType {
  if (['Namespace', 'Service'].includes(groupKindOf(object))) return NAMED_BY_LABEL;
  return ['', 'apps', 'batch'].includes(groupOf(object.apiVersion)) ? NAMED_BY_SUBDOMAIN : NAMED_FREELY;
}

/**
 * Reports a misspelt built-in kind or API group. The typo would make a different object, and the intended one would be
 * deleted from every cluster.
 */
function typeProblems(object: Typed): FieldProblem[] {
  if (builtInScope(object)) return [];
  const { apiVersion, kind } = object;
  const group = groupOf(apiVersion);
  // A CRD's group must contain a dot, so a group without one, such as `apps`, is built in, and an unknown kind in it is
  // a mistake. In a group with a dot, an unknown kind may come from a CRD or a newer Kubernetes.
  const isClosed = !group.includes('.');
  const groups = BUILT_IN_KINDS.filter((row) => row.kind === kind).map((row) => row.group);
  const rightGroup = isClosed ? groups[0] : group.endsWith('.x-k8s.io') ? undefined : suggest(group, groups);
  if (rightGroup !== undefined) {
    const message = `${kind} is not in ${apiVersion}. Did you mean ${rightGroup ? `the group "${rightGroup}"` : '"v1"'}?`;
    return [{ path: ['apiVersion'], code: 'UnknownApiVersion', message }];
  }
  const siblings = BUILT_IN_KINDS.filter((row) => row.group === group).map((row) => row.kind);
  const meant = suggest(kind, siblings);
  if (meant === undefined && !isClosed) return [];
  const hint = meant ? `Did you mean "${meant}"?` : 'Check its apiVersion: a custom kind has a group with a dot.';
  return [{ path: ['kind'], code: 'UnknownKind', message: `${apiVersion} has no kind ${kind}. ${hint}` }];
}
