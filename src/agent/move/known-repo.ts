import type { GatewayLink } from '../../git/gateway-link.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import { workRef } from '../../state/refs.js';

/** A repository that may hold the cluster's work branch, and what the last request for that branch found. */
export class KnownRepo {
  /** Keeps `state` current, whoever sends the request. */
  readonly remote: Remote;
  state: 'Unknown' | 'HasWork' | 'NoWork' | 'Failing' = 'Unknown';
  /** The last tip that was fetched to compare it. It has no stamp if the hub did not write it for this cluster. */
  tip?: { readonly commit: Oid; readonly stamp?: WorkStamp };
  canPush = false;
  /** How many looks in a row were in vain, and when the next one is due. */
  misses = 0;
  dueAt = -Infinity;

  constructor(inner: Remote, cluster: string) {
    const ref = workRef(cluster);
    const note = async <Answer>(request: Promise<Answer>, hasWork: (answer: Answer) => boolean): Promise<Answer> => {
      try {
        const answer = await request;
        this.state = hasWork(answer) ? 'HasWork' : 'NoWork';
        return answer;
      } catch (error) {
        this.state = 'Failing';
        throw error;
      }
    };
    const watch = (link: GatewayLink): GatewayLink => ({
      poll: (...args) => note(link.poll(...args), ({ work }) => work !== undefined),
    });
    this.remote = {
      url: inner.url,
      get gateway() {
        return inner.gateway && watch(inner.gateway);
      },
      listRefs: (names, signal) => {
        const listing = inner.listRefs(names, signal);
        return names.includes(ref) ? note(listing, (refs) => refs.has(ref)) : listing;
      },
      fetch: (...args) => inner.fetch(...args),
      push: (...args) => inner.push(...args),
    };
  }
}
