// What the agent says while admission control blocks its Lease or its ConfigMaps.
import { compareText } from '../../base/json.js';
import { type Blocker, blockerOf, mayBeAdmission } from '../../kube/admission.js';

const UNNAMED = 'API server';
const DENIAL_LIMIT = 300;
/** Of several broken webhooks, the API server names a random one. A name is forgotten after this many errors without it. */
const MISSES = 20;

/** Remembers what blocks one object's writes. The answer changes only with the cause, as each change costs a push. */
export class Blockage {
  readonly #seen = new Map<string, { readonly blocker: Blocker; misses: number }>();

  get blockers(): Blocker[] {
    return [...this.#seen.values()].map(({ blocker }) => blocker);
  }

  /** Ignores an error that admission control cannot have caused. */
  note(error: unknown): void {
    if (!mayBeAdmission(error)) return;
    const blocker = blockerOf(error) ?? { name: UNNAMED, problem: `answers ${error.status}`, denial: error.message };
    const known = this.#seen.get(blocker.name)?.blocker;
    for (const [name, each] of this.#seen) if (++each.misses >= MISSES) this.#seen.delete(name);
    this.#seen.set(blocker.name, { blocker: known?.problem === blocker.problem ? known : blocker, misses: 0 });
  }

  clear(): void {
    this.#seen.clear();
  }
}

/** The sentence that names the blockers, and the start of the one that says what to do. */
function describe(blockers: readonly Blocker[], namespace: string): [cause: string, fix: string] {
  const named = blockers.filter(({ name }) => name !== UNNAMED);
  const shown = (named.length > 0 ? named : blockers)
    .filter(({ name }, index, all) => all.findIndex((each) => each.name === name) === index)
    .sort((a, b) => compareText(a.name, b.name));
  const causes = shown.map(({ name, problem, denial }) => {
    const why = denial ? ` (${denial.replace(/\s+/g, ' ').trim().slice(0, DENIAL_LIMIT)})` : '';
    return `the ${name} ${problem}${why}`;
  });
  return [
    `The agent cannot write its own state in the namespace ${namespace}, because ${causes.join(', and ')}.`,
    named.length > 0
      ? `Repair, change or remove ${shown.length > 1 ? 'them' : 'it'}`
      : "Check the cluster's admission webhooks",
  ];
}

/** For an agent that goes on working from its fallback objects. Undefined if nothing blocks it. */
export function describeBlockage(blockers: readonly Blocker[], namespace: string): string | undefined {
  const [cause, fix] = describe(blockers, namespace);
  return blockers.length > 0 ? `${cause} ${fix}.` : undefined;
}

/** Admission control blocks the agent's Lease or one of its ConfigMaps, and the fallback cannot be used either. */
export class Blocked extends Error {
  override readonly name = 'Blocked';

  constructor(blockers: readonly Blocker[], namespace: string, fallback: 'Refused' | 'Full') {
    const [cause, fix] = describe(blockers, namespace);
    super(
      fallback === 'Full'
        ? `${cause} The agent's fallback is full. ${fix}, in a commit that adds fewer objects.`
        : `${cause} The agent has no fallback, since it may not write ValidatingAdmissionPolicyBindings or ValidatingWebhookConfigurations. ${fix} in the cluster, or grant the agent that right.`,
    );
  }
}
