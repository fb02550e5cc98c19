// What the agent says while admission control blocks its Lease or its ConfigMaps.
import { type Blocker, blockerOf, mayBeAdmission } from '../../kube/admission.js';

const UNNAMED = 'API server';
const DENIAL_LIMIT = 300;
/** Of several broken webhooks, the API server names a random one. So a name is kept until it is missed this often. */
const MISSES = 8;

/** Remembers what blocks one object's writes. The answer changes only with the cause, as each change costs a push. */
export class Blockage {
  blocker: Blocker | undefined;
  #misses = 0;

  /** Ignores an error that admission control cannot have caused. */
  note(error: unknown): void {
    if (!mayBeAdmission(error)) return;
    const seen = blockerOf(error) ?? { name: UNNAMED, problem: `answers ${error.status}`, denial: error.message };
    const known = this.blocker;
    if (known?.name === seen.name && known.problem === seen.problem) this.#misses = 0;
    else if (!known || known.name === UNNAMED || ++this.#misses >= MISSES) [this.blocker, this.#misses] = [seen, 0];
  }

  clear(): void {
    this.blocker = undefined;
  }
}

function describeCause({ name, problem, denial }: Blocker, namespace: string): string {
  const why = denial ? ` (${denial.replace(/\s+/g, ' ').trim().slice(0, DENIAL_LIMIT)})` : '';
  return `The agent cannot write its own state in the namespace ${namespace}, because the ${name} ${problem}${why}.`;
}

function describeFix({ name }: Blocker): string {
  return name === UNNAMED ? "Check the cluster's admission webhooks" : `Repair, change or remove the ${name}`;
}

/** For an agent that goes on working from its fallback objects. */
export function describeBlockage(blocker: Blocker, namespace: string): string {
  return `${describeCause(blocker, namespace)} ${describeFix(blocker)}.`;
}

/** Admission control blocks the agent's Lease or one of its ConfigMaps, and the fallback cannot be used either. */
export class Blocked extends Error {
  override readonly name = 'Blocked';

  constructor(blocker: Blocker, namespace: string, fallback: 'Refused' | 'Full', options?: ErrorOptions) {
    const rest =
      fallback === 'Full'
        ? `The agent's fallback is full. ${describeFix(blocker)}, in a commit that adds fewer objects.`
        : `The agent has no fallback, since it may not write ValidatingAdmissionPolicyBindings or ValidatingWebhookConfigurations. ${describeFix(blocker)} in the cluster, or grant the agent that right.`;
    super(`${describeCause(blocker, namespace)} ${rest}`, options);
  }
}
