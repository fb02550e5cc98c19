import type { SourceLocation } from '../../api/diagnostics.js';
import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { groupBy } from '../../base/collections.js';
import type { PanelLine, PanelSection, PanelTable } from '../protocol.js';
import { type RowGroup, isFine, worstFirst } from '../row-group.js';

/** A list of one section, or an empty list if the section would be empty. */
export function section(title: string, lines: readonly PanelLine[], table?: PanelTable): PanelSection[] {
  const filled = table?.rows.length ? table : undefined;
  return lines.length > 0 || filled ? [{ title, lines, table: filled }] : [];
}

export const fileAndLine = ({ file, line }: Partial<SourceLocation> = {}): string =>
  file === undefined ? '' : `${file}:${line ?? 1}`;

/** The start of a line about a status. A reason that only repeats the state is left out. */
export function statusLine({ look, reason, message }: Omit<RowGroup, 'clusters'>): PanelLine {
  const isPlain = isFine({ look }) || [look, 'Unhealthy'].includes(reason) || look === 'ToDelete' || look === 'Kept';
  return { state: look, reason: isPlain ? undefined : reason, text: message };
}

export type KeyedGroup = RowGroup & { readonly key: ResourceKey };

/** Gathers the resources that have the same status for the same cause, worst first. */
export function byCause(groups: readonly KeyedGroup[]): (readonly [KeyedGroup, ...KeyedGroup[]])[] {
  const lists = groupBy(groups.toSorted(worstFirst), ({ look, reason, message }) => [look, reason, message].join());
  return [...lists.values()] as [KeyedGroup, ...KeyedGroup[]][];
}
