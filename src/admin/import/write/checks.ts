// What gitmada would refuse, or treat differently, among the objects of a kustomization.
import { posix } from 'node:path';
import { isSkippedHook } from '../../../api/kubernetes/foreign-hooks.js';
import { type Manifest, groupKindOf } from '../../../api/kubernetes/identity.js';
import { TOOL_NAMES, toolOf } from '../../../api/kubernetes/other-tools.js';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { BuildError } from '../../../source/build/failure.js';
import { readInput } from '../../../source/build/workspace.js';
import type { SourceFile } from '../../../source/files/source-file.js';
import { type ParsedFile, readDocument } from '../../../source/parse/parse-file.js';
import { SopsFiles } from '../../../source/sops/sops-files.js';
import type { App, Manifests } from '../model.js';
import { type Context, annotationOf, labelOf, subjectOf } from '../read/context.js';
import { attempt, textFile } from '../read/programs.js';
import { COPIES } from './copies.js';
import { hasCiphertext, holdsEncryptedFile } from './objects.js';
import type { Overlay } from './overlay.js';
import type { Placed } from './placed.js';

function differenceOf(object: Manifest): string | undefined {
  const flux = (name: string): string | undefined =>
    (
      annotationOf(object, `kustomize.toolkit.fluxcd.io/${name}`) ??
      labelOf(object, `kustomize.toolkit.fluxcd.io/${name}`)
    )?.toLowerCase();
  const tool = toolOf(object);
  if (tool)
    return `needs ${TOOL_NAMES[tool]}. Convert it with "gitmada import ${tool}", or keep ${TOOL_NAMES[tool]} running.`;
  if (isSkippedHook(object)) return 'is a hook that gitmada may not run. "gitmada validate" says whether it does.';
  if (groupKindOf(object) === 'Job.batch') return undefined;
  if (flux('reconcile') === 'disabled' || flux('ssa') === 'ignore')
    return 'was not applied by Flux, and gitmada applies it. Remove it from the source if it must stay as it is.';
  if (flux('ssa') === 'ifnotpresent')
    return 'was only created by Flux, and gitmada updates it too. List the fields that others change in gitmada.io/ignore-fields.';
  return holdsEncryptedFile(object) && /-[a-z\d]{10}$/.test(object.metadata.name)
    ? 'is generated from an encrypted file, so its name gets another suffix and the pods that use it restart once.'
    : undefined;
}

/** Argo CD runs its hooks at every sync, so one more run is no surprise. Any other Job is meant to run once. */
const runsOnce = (object: Manifest): boolean =>
  groupKindOf(object) === 'Job.batch' && annotationOf(object, 'argocd.argoproj.io/hook') === undefined;

export function checkObjects({ repository, findings }: Context, app: App, { objects, files }: Manifests): void {
  for (const object of objects) {
    const place = (): App['place'] => repository.locate(object, files, app.place).placeOf([]);
    const difference = runsOnce(object)
      ? 'is never adopted, and runs again where it is gone. Remove it from the source if it has run.'
      : differenceOf(object);
    if (difference) findings.add(place(), `${subjectOf(object)} ${difference}`);
    if (object.sops !== undefined || app.holds.length > 0) continue;
    const parsed: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
    readDocument('', { value: object, duplicateKeys: [], lineOf: () => 1 }, parsed);
    const error = parsed.diagnostics.find(({ severity }) => severity === 'error');
    if (error) findings.hold(app.holds, place(), `${subjectOf(object)} would be refused: ${error.message}`);
    else if (parsed.declarations.length > 0)
      findings.hold(
        app.holds,
        place(),
        `${subjectOf(object)} would configure the fleet, and go to no cluster. Check that you want that.`,
      );
  }
}

/** Says why no kustomization gives an App's objects. */
export function holdUnwritable({ findings }: Context, app: App, { objects }: Manifests): void {
  const reason = objects.some((object) => hasCiphertext(object) || holdsEncryptedFile(object))
    ? 'its encrypted files are used in a way that gitmada cannot repeat. Write them as Secrets that are encrypted with SOPS'
    : 'Kustomize cannot build its objects. Check that each has a name and valid metadata';
  findings.hold(app.holds, app.place, `${app.name} was left out, because ${reason}, and import again.`);
}

/** What is suspended is not adopted, and so never becomes healthy. The old tool remembered that it was. */
export function checkSuspended({ findings }: Context, awaited: ReadonlyMap<Placed, readonly Placed[]>): void {
  for (const [{ app }, earlier] of awaited) {
    const suspended = earlier.find((each) => each.app.suspended)?.app;
    if (suspended && !app.suspended)
      findings.add(
        app.place,
        `${app.name} depends on ${suspended.name}, which is suspended, so it waits too. Remove that suspension from policies/placement.yaml, or the entry from gitmada.io/depends-on.`,
      );
  }
}

/** Reads an overlay's encrypted files as the hub will, since the old tool may decrypt more kinds of file. */
export async function checkEncrypted(
  { findings, programs }: Context,
  app: App,
  { files, copies }: Overlay,
): Promise<void> {
  const sops = new SopsFiles();
  const options = { ...programs.options, contentOf: (file: SourceFile) => Promise.resolve(sops.contentOf(file)) };
  const all = [...[...files].map(([name, text]) => textFile(name, text)), ...copies.values()];
  for (const file of all.filter((each) => Buffer.from(each.read()).includes(SOPS_START))) {
    const refusal = await attempt(() => readInput(file, options));
    if (!(refusal instanceof BuildError)) continue;
    const place = copies.has(file.path)
      ? { file: posix.relative(COPIES, file.path), line: refusal.diagnostic.line ?? 1 }
      : app.place;
    findings.hold(app.holds, place, refusal.message);
  }
}
