import type { Manifest } from '../../api/kubernetes/identity.js';
import type { WorkFile } from '../../api/protocol/work.js';
import type { Template } from '../../api/source/source.js';

/** The manifest of a template's first variant. That is the one which policies select and the scheduler places. */
export const primaryManifest = ({ variants }: Pick<Template, 'variants'>): Manifest => variants[0].manifest;

/** The manifest inside a group's Work. */
export const workManifest = ({ work }: { readonly work: WorkFile }): Manifest => work.work.manifest;
