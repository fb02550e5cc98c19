import { type Manifest, groupKindOf } from '../../api/kubernetes/identity.js';
import type { Work } from '../../api/protocol/work.js';
import { chartOf } from '../../api/source/chart.js';
import type { AgentOptions } from '../options.js';
import { isSealed } from './marks.js';
import { type Opened, openManifest } from './open.js';
import { Redactor } from './redactor.js';

export interface OpenedWork extends Opened {
  readonly redactor: Redactor;
}

/**
 * Whether the handlers get the manifest with its values. Any other sealed Work is a Secret without generated values,
 * and `unsealing` opens that only as its request is sent.
 */
export function isOpenedForHandlers(manifest: Manifest): boolean {
  return isSealed(manifest) && (groupKindOf(manifest) !== 'Secret' || chartOf(manifest) !== undefined);
}

const opened = new WeakMap<Work, OpenedWork>();

/** Decrypts a Work once. A failure is not remembered, since the key file may be corrected. */
export async function openWork(work: Work, { ageKeyFile }: AgentOptions): Promise<OpenedWork> {
  let known = opened.get(work);
  if (!known) {
    const content = await openManifest(work.manifest, ageKeyFile);
    opened.set(work, (known = { ...content, redactor: new Redactor(work.manifest, content.values) }));
  }
  return known;
}

/** Undefined unless the Work has been opened. */
export const redactorOf = (work: Work): Redactor | undefined => opened.get(work)?.redactor;
