import { type ChartValues, chartValuesKey } from '../../api/ledger/chart-values.js';
import { type Ledger, type ReleasedGroup, objectKeyOf } from '../../api/ledger/ledger.js';
import { valuesIdsOf } from '../../api/protocol/work-contents.js';
import { chartOf } from '../../api/source/chart.js';
import { ensure, groupBy, sum } from '../../base/collections.js';
import { digest } from '../../base/json.js';
import type { Decision } from '../../decide/decide.js';
import { cachedPerObject } from '../../decide/model/derived.js';
import type { DecisionInputs } from '../../decide/model/inputs.js';
import { workManifest } from '../../decide/model/manifests.js';
import { MAX_WORKS_BYTES } from '../../decide/render/size-budget.js';
import type { HubAgeKeys } from '../keys.js';
import type { Failure, FindRelease, MaskedRelease, RealRender } from './masked-release.js';
import { type Outcome, ReleaseRenderer, type ReleaseState } from './release-renderer.js';

/** Lower numbers run first. */
export const PRIORITY = { failover: 0, adoption: 1, change: 2, newKey: 3 };

/** A change to the stored values of one Chart on one cluster. */
export interface Operation {
  /** Stays the same from one decision to the next, for as long as the same thing is asked for. */
  readonly id: string;
  readonly release: Pick<ChartValues, 'chart' | 'cluster'>;
  readonly priority: number;
  /** The values ids that are rendered for waiting Works. */
  readonly ids?: readonly string[];
  readonly run: () => Promise<Outcome>;
}

interface Means {
  readonly keys: HubAgeKeys;
  readonly recipients: readonly string[];
  readonly findRelease: FindRelease;
  readonly shared: SharedRenders;
}

/** The most that the values of one revision may take. A Secret holds at most 1 MiB. */
const MAX_REVISION_BYTES = 8 * 2 ** 20;

/** What a decision needs done. For one release, an adoption is listed first, since a render builds on its result. */
export function operationsFor(inputs: DecisionInputs, { ledger, valuesRequests }: Decision, means: Means): Operation[] {
  const { recipients } = means;
  const [recipient] = recipients;
  if (recipient === undefined) return [];
  const stateOf = stateReader(inputs, ledger, { ...means, recipient });
  const readable = [...(ledger.chartValues?.values() ?? [])].filter((each) => recipients.includes(each.recipient));

  const adoptions = readable.flatMap(({ chart, cluster, adopted }) => {
    const report = inputs.reports.get(cluster)?.liveValues?.find((each) => each.chart === chart);
    if (!report || report.id === adopted) return [];
    const release = { chart, cluster };
    const run = (): Promise<Outcome> => ReleaseRenderer.adopt(stateOf(release), report);
    return { id: digest([release, report]), release, priority: PRIORITY.adoption, run };
  });
  const renders = valuesRequests.map(({ chart, cluster, ids, works, isUrgent }) => {
    const release = { chart, cluster };
    const wanted = works.map(({ work }) => work.manifest);
    const run = (): Promise<Outcome> => ReleaseRenderer.render(stateOf(release), ids, wanted);
    return { id: digest([release, ids]), release, ids, priority: isUrgent ? PRIORITY.failover : PRIORITY.change, run };
  });
  const rekeyings = readable
    .filter((each) => each.recipient !== recipient)
    .map(({ chart, cluster }) => {
      const release = { chart, cluster };
      const run = (): Promise<Outcome> => ReleaseRenderer.reencrypt(stateOf(release));
      return { id: digest([release, recipient]), release, priority: PRIORITY.newKey, run };
    });
  return [...adoptions, ...renders, ...rekeyings];
}

const worksByChart = cachedPerObject((bindings: Ledger['bindings']) =>
  groupBy(
    [...bindings.values()].flatMap((binding) =>
      binding.released.map((group: ReleasedGroup) => ({ ...group, key: objectKeyOf(binding, group) })),
    ),
    (group) => chartOf(workManifest(group)),
  ),
);

function stateReader(
  { source, pastSources }: DecisionInputs,
  { bindings, chartValues, seals }: Ledger,
  { keys, recipient, findRelease, shared }: Means & { readonly recipient: string },
): (release: Operation['release']) => ReleaseState {
  let totalBytes: number | undefined;
  return ({ chart, cluster }) => {
    const groups = (worksByChart(bindings).get(chart) ?? []).filter(({ clusters }) => clusters.has(cluster));
    const releaseOf = async (id: string): ReturnType<FindRelease> => {
      const found = await findRelease([source, ...pastSources.values()], { chart, cluster, id });
      return found && 'render' in found ? sharing(found, id, shared) : found;
    };
    totalBytes ??= sum([...(chartValues?.values() ?? [])].map(bytesOf));
    const stored = chartValues?.get(chartValuesKey({ chart, cluster }));
    const room = MAX_WORKS_BYTES - totalBytes + (stored ? bytesOf(stored) : 0);
    // The agent must not overwrite values that the hub has lost.
    const known = groups.filter(({ work }) =>
      valuesIdsOf(work).every((id) => stored?.revisions.some((each) => each.id === id)),
    );
    return {
      chart,
      cluster,
      stored,
      released: groups.map(({ work }) => work.work),
      sealedLineages: known.flatMap(({ key }) => seals?.get(key)?.get(cluster)?.lineage ?? []),
      releaseOf,
      maxBytes: Math.min(MAX_REVISION_BYTES, room),
      keys,
      recipient,
    };
  };
}

const bytesOf = ({ revisions }: ChartValues): number => sum(revisions.map(({ ciphertext }) => ciphertext.length));

export type SharedRenders = Map<string, Promise<RealRender | Failure>>;

/** A chart that generates nothing renders the same for every cluster in which it looks up the same. */
function sharing(release: MaskedRelease, id: string, shared: SharedRenders): MaskedRelease {
  if (release.hasGenerated) return release;
  return {
    ...release,
    render: (request) => {
      const key = digest([id, request.isUpgrade, release.usesLookup ? request.previous : []]);
      return ensure(shared, key, () => release.render(request));
    },
  };
}
