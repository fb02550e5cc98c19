import type { ForgeAddress } from './address.js';
import type { Forge } from './api.js';
import { type ForgeClientOptions, ForgeClient } from './client.js';
import { gitea, github } from './github.js';
import { gitlab } from './gitlab.js';

const FORGES = { github, gitlab, gitea };

/** Creates a client for the project. No request is sent until the first call. */
export function openForge(options: ForgeAddress & ForgeClientOptions): Forge {
  return FORGES[options.kind](new ForgeClient(options), options.project);
}
