import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Cluster } from '../../../api/source/cluster.js';
import { variableOf, variablesIn } from '../../../api/source/override-variables.js';
import type { Source } from '../../../api/source/source.js';
import type { DiffLine } from './line-diff.js';

/**
 * Reverses the substitution of cluster variables in diff lines: a cluster's name becomes `${cluster.name}` again.
 * Diffs that differ only in such values can then be shown as one.
 */
export class Substitutions {
  readonly #variables: readonly string[];
  readonly #clusters: ReadonlyMap<string, Cluster>;

  /**
   * `sources` are the current source and then the proposed one. If both define a Cluster, the later definition is used.
   */
  constructor(sources: readonly Source[]) {
    const policies = sources.flatMap(({ overrides }) => overrides.filter(({ substitute }) => substitute));
    const ofOverrides = variablesIn(policies.flatMap(({ rules }) => rules.map(({ overriders }) => overriders)));
    this.#variables = [...new Set([...ofOverrides, ...sources.flatMap(({ chartVariables = [] }) => chartVariables)])];
    this.#clusters = new Map(sources.flatMap(({ clusters }) => clusters.map((cluster) => [cluster.name, cluster])));
  }

  undo(lines: readonly DiffLine[], clusters: ClusterSet): readonly DiffLine[] {
    const byValue = new Map<string, string>();
    for (const variable of this.#variables) {
      const [value, another] = new Set(clusters.names.map((name) => this.#valueOf(name, variable)));
      if (value && another === undefined) byValue.set(value, `\${cluster.${variable}}`);
    }
    if (byValue.size === 0) return lines;
    const values = [...byValue.keys()]
      .sort((a, b) => b.length - a.length)
      .map((value) => value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
    const words = new RegExp(`(?<![A-Za-z0-9])(${values.join('|')})(?![A-Za-z0-9])`, 'g');
    return lines.map((line) => ({
      ...line,
      text: line.text.slice(0, 1) + line.text.slice(1).replace(words, (value) => byValue.get(value) ?? value),
    }));
  }

  #valueOf(name: string, variable: string): string {
    const cluster = this.#clusters.get(name);
    return (cluster && variableOf(cluster, variable)) ?? '';
  }
}
