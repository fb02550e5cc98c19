import { Random } from '../runtime/random.js';
import type { App, Setup } from './history.js';

/** In seconds. */
const SPANS = [2, 20, 70, 70, 200, 200, 400, 800];

/** What steps choose from. */
export class Choices extends Random {
  setup: Setup;
  apps: App[];
  clusters: string[];

  flag = (probability: number) => this.chance(probability) || undefined;
  /** Faults that meet on one cluster find more than those that are spread out. */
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

export type WeightedChoice<Made> = readonly [weight: number, make: (dice: Choices) => Made];
