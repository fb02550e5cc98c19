import { dirname } from 'node:path/posix';
import { chartOf } from './chart.js';
import type { Variant } from './source.js';

/**
 * The chart, kustomization or folder that a variant came from, as messages name it: `Chart ops/operator`,
 * `kustomization apps/prod` or `folder apps/web`. It stands for an Argo CD Application, within which sync waves and
 * sync hooks apply. Each subfolder of plain files is a unit of its own.
 */
export function unitOf(variant: Pick<Variant, 'manifest' | 'location' | 'kustomization'>): string {
  const chart = chartOf(variant.manifest);
  if (chart !== undefined) return `Chart ${chart}`;
  const { kustomization, location } = variant;
  const [sort, folder] = [
    kustomization === undefined ? 'folder' : 'kustomization',
    dirname(kustomization ?? location.file),
  ];
  // A lone dot would read as the end of a sentence.
  return `${sort} ${folder === '.' ? './' : folder}`;
}
