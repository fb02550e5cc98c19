import { cryptoTargets } from './crypto.js';
import { documentTargets } from './documents.js';
import { gatewayGitTargets } from './gateway-git.js';
import { gatewayProtocolTargets } from './gateway-protocol.js';
import { objectTargets } from './git-objects.js';
import { packTargets } from './git-packs.js';
import { wireTargets } from './git-wire.js';
import { recordTargets } from './records.js';
import { sourceTargets } from './sources.js';
import { stateTargets } from './state.js';
import { wordTargets } from './words.js';

export const targets = {
  ...wireTargets,
  ...packTargets,
  ...objectTargets,
  ...cryptoTargets,
  ...stateTargets,
  ...gatewayProtocolTargets,
  ...gatewayGitTargets,
  ...recordTargets,
  ...wordTargets,
  ...documentTargets,
  ...sourceTargets,
};
