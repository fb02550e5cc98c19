import { Random } from '../runtime/random.js';
import type { App, Setup } from './history.js';

/** How long a fault can last, in seconds. */
const SPANS = [2, 20, 70, 70, 200, 200, 400, 800];

/** The random choices that steps are generated from: a cluster, an app, a daemon or a duration. */
export class Choices extends Random {
  setup: Setup;
  apps: App[];
  clusters: string[];

  flag = (probability: number) => this.chance(probability) || undefined;
  /** Favours the first cluster, because faults that coincide on one cluster find more bugs than scattered ones. */
  cluster = () => (this.chance(0.5) ? this.setup.clusters[0] : this.pick(this.clusters));
  pod = () => `${this.cluster()}-${this.setup.twoPods ? this.between(1, 2) : 1}`;
  who = () => (this.chance(0.35) ? `hub-${this.setup.twoHubs ? this.between(1, 2) : 1}` : this.pod());
  span = () => this.pick(SPANS);
  placement = () => this.pick([undefined, [this.pick(this.clusters)], this.some(this.clusters)]);

  app(...kinds: App['kind'][]): string {
    const fitting = this.apps.filter(({ kind }) => kinds.includes(kind));
    const choice = fitting.length > 0 ? fitting : this.apps;
    return (this.chance(0.4) ? choice[0] : this.pick(choice)).name;
  }
}

export type WeightedChoice<Made> = readonly [weight: number, make: (choices: Choices) => Made];
