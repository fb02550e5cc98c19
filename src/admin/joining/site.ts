import type { z } from 'zod';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { annotations } from '../../api/source/schemas/metadata.js';
import { clusterNameSchema, labelKey, labelValue } from '../../api/source/schemas/names.js';

/** The settings for one Cluster, from flags or a row of a CSV. A setting that is absent keeps its current value. */
export interface Site {
  readonly name: string;
  readonly labels: ReadonlyMap<string, string>;
  readonly provider?: string;
  readonly region?: string;
  readonly zones?: readonly string[];
  readonly timeZone?: string;
  readonly heartbeat?: string;
  readonly stateRepo?: string;
}

const ANNOTATED = ['timeZone', 'heartbeat', 'stateRepo'] as const;

export function annotationsOf(site: Site): [string, string][] {
  return ANNOTATED.flatMap((field) => (site[field] === undefined ? [] : [[ANNOTATIONS[field], site[field]]]));
}

const quoted = (text: string): string => JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);

function errorsOf(subject: string, schema: z.ZodType, value: unknown): string[] {
  const issue = schema.safeParse(value).error?.issues[0];
  return issue ? [`${subject} ${issue.message}`] : [];
}

export const labelKeyErrors = (key: string): string[] => errorsOf(`The label ${quoted(key)}`, labelKey, key);

/** Checks a site with the same schemas that the source is validated with. */
export function siteErrors(site: Site): string[] {
  const value = (what: string, text: string | undefined): string[] =>
    text === undefined ? [] : errorsOf(`The ${what} ${quoted(text)}`, labelValue, text);
  return [
    ...(site.name === ''
      ? ["The site's name is missing. Add one."]
      : errorsOf(`The name ${quoted(site.name)}`, clusterNameSchema, site.name)),
    ...value('provider', site.provider),
    ...value('region', site.region),
    ...(site.zones ?? []).flatMap((zone) => value('zone', zone)),
    ...[...site.labels].flatMap(([key, text]) => [...labelKeyErrors(key), ...value(`label ${key} =`, text)]),
    // These messages do not quote the value, because a repository URL may contain a password.
    ...annotationsOf(site).flatMap(([key, text]) => errorsOf(key, annotations, { [key]: text })),
  ];
}
