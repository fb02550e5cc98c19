import { messageOf } from '../api/diagnostics.js';
import type { Inventory } from './inventory.js';
import { Superseded } from './leader/superseded.js';
import type { AgentOptions } from './options.js';

/**
 * Stores the inventory. Returns the text of a failure instead of throwing, so that the pass is still reported and shows
 * which objects are blocked.
 */
export async function saveInventory(
  inventory: Inventory,
  { logger, namespace }: AgentOptions,
): Promise<string | undefined> {
  try {
    await inventory.flush();
    inventory.started.assertStored();
    return undefined;
  } catch (err) {
    if (err instanceof Superseded) throw err;
    logger.warn({ err, namespace }, 'Cannot store the inventory. New objects wait until its ConfigMaps can be written');
    return `Cannot store the inventory: ${messageOf(err)}`;
  }
}
