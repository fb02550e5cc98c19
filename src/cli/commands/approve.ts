import type { OptionalRepoFlags } from '../../admin/repository.js';
import { SourceFolder } from '../../admin/source-folder.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import { plural } from '../../base/words.js';
import { deletionsToApprove } from '../../review/deletions-to-approve.js';
import { preview } from '../../review/preview.js';
import { say, terminal } from '../output.js';

export interface ApproveFlags extends OptionalRepoFlags {
  readonly only?: readonly string[];
}

/** Writes an approval for the deletions that would be held if the folder were merged now. */
export async function approve(dir: string, flags: ApproveFlags): Promise<void> {
  const folder = await SourceFolder.open(dir);
  const { state, loaded } = await folder.loadForFleet(flags);
  const previewed = preview(state, loaded, Date.now());
  const { resources, clusters } = deletionsToApprove(previewed, flags.only);
  if (resources.length + clusters.length === 0) return say('No deletion waits for an approval. Nothing was written.');

  say('This approves the deletion of:');
  for (const { resource, clusters: all, recreatedOn } of resources) {
    const [subject, deletedOn] = [describeResource(resource), all.minus(recreatedOn)];
    if (deletedOn.size > 0) say(`  ${subject} on ${deletedOn.toString()}`);
    if (recreatedOn.size > 0) say(`  ${subject} on ${recreatedOn.toString()}, to create it again from the manifest`);
  }
  for (const { name, resourceCount } of clusters)
    say(`  all ${plural(resourceCount, 'resource')} on ${name}, which has left`);
  const file = await folder.addApproval('delete', {
    resources: resources.length > 0 ? resources.map(({ resource }) => resource) : undefined,
    clusters: clusters.length > 0 ? clusters.map(({ name }) => name) : undefined,
  });
  terminal.wrote(file);
  say('Commit the approval together with the deletions, or after them.');
}
