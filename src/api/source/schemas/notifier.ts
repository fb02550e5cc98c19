import { z } from 'zod';
import { digest } from '../../../base/json.js';
import { NOTIFIER_EVENTS, NOTIFIER_SECRET_TYPE, NOTIFIER_TYPES, type Notifier } from '../notifier.js';
import { fields, rule } from './check.js';
import { envelope, metadata } from './metadata.js';
import { dnsLabel, dnsSubdomain } from './names.js';
import { clusterAffinity, resourceSelector } from './selectors.js';

const inlineCredential = z
  .unknown()
  .check(
    rule((_, reject) =>
      reject(
        [],
        'cannot be written here, where everyone who reads the repository sees it. Move it to a SOPS Secret and set spec.secretRef, or to a file of the hub and set spec.hubFiles.',
        'InlineCredential',
      ),
    ),
  )
  .optional()
  .describe('Refused. Use `secretRef` or `hubFiles`.');

const ENDS = { WorkloadRecovered: 'WorkloadFailed', ClusterReturned: 'ClusterSilent' } as const;

const spec = fields({
  type: z.enum(NOTIFIER_TYPES).describe('The kind of receiver.'),
  secretRef: fields({ name: dnsSubdomain.describe("The Secret's name.") })
    .optional()
    .describe(
      `A SOPS Secret of the type \`${NOTIFIER_SECRET_TYPE}\`, with the key \`url\`, and where needed \`token\` and \`signing-key\`.`,
    ),
  hubFiles: dnsLabel
    .optional()
    .describe(
      "Instead of `secretRef`: the NAME of the files `NAME.url`, `NAME.token` and `NAME.signing-key` in the hub's `--notifier-dir`.",
    ),
  events: z.array(z.enum(NOTIFIER_EVENTS)).min(1).optional().describe('The events to send. Defaults to all.'),
  namespaces: z
    .array(dnsLabel)
    .min(1)
    .optional()
    .describe('Only these namespaces and the resources in them. Defaults to all resources.'),
  resourceSelectors: z
    .array(resourceSelector)
    .min(1)
    .optional()
    .describe('Only these resources. Selecting a Chart selects all that it renders. Defaults to all.'),
  targetCluster: clusterAffinity.optional().describe('Only these clusters. Defaults to all.'),
  url: inlineCredential,
  token: inlineCredential,
  signingKey: inlineCredential,
}).check(
  rule(({ type, secretRef, hubFiles, events = [], url }, reject) => {
    if (secretRef && hubFiles !== undefined) reject(['hubFiles'], 'cannot be combined with secretRef. Remove one.');
    if (!secretRef && hubFiles === undefined && url === undefined)
      reject([], 'does not say where the URL is. Add secretRef or hubFiles.', 'MissingField');
    events.forEach((event, index) => {
      const start = event === 'WorkloadRecovered' || event === 'ClusterReturned' ? ENDS[event] : undefined;
      if (start && !events.includes(start))
        reject(['events', index], `is sent only after ${start}. Add that event, or remove this one.`);
      if (event === 'CommitLive' && type === 'Alertmanager')
        reject(['events', index], 'is no problem, so it cannot be an alert. Remove it, or use another type.');
    });
  }),
);

export const notifierSchema: z.ZodType<Omit<Notifier, 'location'>> = fields({
  ...envelope,
  metadata: metadata(dnsSubdomain),
  spec: spec.describe('The receiver, and what to send it.'),
})
  .transform(({ metadata: { name, annotations = {} }, spec }) => ({
    name,
    type: spec.type,
    secretName: spec.secretRef?.name,
    hubFiles: spec.hubFiles,
    events: spec.events ?? NOTIFIER_EVENTS,
    namespaces: spec.namespaces,
    resourceSelectors: spec.resourceSelectors,
    targetCluster: spec.targetCluster,
    digest: digest([spec, annotations]),
  }))
  .describe("Sends the fleet's events to Slack, Teams, Alertmanager or a signed webhook.");
