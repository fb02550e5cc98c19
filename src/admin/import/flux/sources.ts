import { posix } from 'node:path';
import { type JsonObject, objectsAt, stringAt } from '../../../base/json.js';
import { isWithin } from '../../../source/files/tree.js';
import { type Context, fieldsOf, isKind } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { OTHER_REPOSITORY, OTHER_REVISION, OwnUrl, repositoryPath } from '../read/own-url.js';
import { nameOf } from '../read/repository.js';
import { type ClusterObjects, namespaceOf } from './cluster-objects.js';

const BOOTSTRAP = 'flux-system';

export function ownUrlOf({ repository }: Context): OwnUrl {
  const sources = repository.find((object) => isKind(object, 'source.toolkit.fluxcd.io', 'GitRepository'));
  const users = repository.find(({ kind }) => kind === 'Kustomization' || kind === 'HelmRelease');
  const bootstrap = sources.filter(({ value }) => nameOf(value) === BOOTSTRAP);
  const references = (bootstrap.length > 0 ? bootstrap : sources).flatMap(({ value: source, file }) => {
    const url = stringAt(source, 'spec', 'url') ?? '';
    if (bootstrap.length > 0) return [{ url, path: posix.dirname(file) }];
    return users.flatMap(({ value }) =>
      [['spec'], ['spec', 'chart', 'spec']]
        .filter((at) => stringAt(value, ...at, 'sourceRef', 'name') === nameOf(source))
        .map((at) => ({ url, path: stringAt(value, ...at, 'path') ?? stringAt(value, ...at, 'chart') ?? '' })),
    );
  });
  return new OwnUrl(repository, references);
}

/** Finds the files that a Kustomization's or HelmRelease's source stands for. */
export class Sources {
  readonly #assumed = new Set<string>();

  constructor(
    private readonly context: Context,
    private readonly own: OwnUrl,
    private readonly objects: ClusterObjects,
  ) {}

  /** Whether the source may still turn up in a Kustomization that is not built yet. */
  isPending(id: string): boolean {
    return !id.endsWith(`/${BOOTSTRAP}`) && !this.objects.has(id) && !this.#artifact(id);
  }

  /** The path in this repository of a path in a source. If there is none, the reason is listed at `reference`. */
  resolve(id: string, written: string | undefined, reference: Fields): string | undefined {
    const path = repositoryPath(written);
    if (path === undefined)
      return void reference.hold('is given a path that leads out of the repository. Correct the path.');
    if (id.startsWith('ExternalArtifact/')) return this.#inArtifact(id, path, reference);
    // The Flux Operator can sync an OCI artifact that CI builds from this repository.
    if (id.endsWith(`/${BOOTSTRAP}`) && !id.startsWith('GitRepository/')) return path;
    if (!id.startsWith('GitRepository/'))
      return void reference.hold('is not a git repository. Commit its files here, and import again.');
    const source = this.objects.get(id);
    if (!source) {
      // Bootstrapping often creates this repository's own GitRepository outside git.
      if (!id.endsWith(`/${BOOTSTRAP}`) && !this.#assumed.has(id))
        reference.report('is not defined in the repository, and was taken to be this one. Check that it is.');
      this.#assumed.add(id);
      return path;
    }
    const fields = fieldsOf(this.context, source);
    const isOwn =
      id.endsWith(`/${BOOTSTRAP}`) || this.own.is({ url: stringAt(source.value, 'spec', 'url') ?? '', path });
    if (!isOwn) return void reference.hold(OTHER_REPOSITORY);
    this.#readGitRepository(fields.at('spec'), id.endsWith(`/${BOOTSTRAP}`));
    fields.finish();
    reference.holds.push(...fields.holds, ...source.holds);
    return path;
  }

  /** The `ignore` patterns of a GitRepository. */
  ignoredBy(id: string): string {
    return stringAt(this.objects.get(id)?.value, 'spec', 'ignore') ?? '';
  }

  #readGitRepository(spec: Fields, isBootstrap: boolean): void {
    spec.skip('url', 'interval', 'timeout', 'secretRef', 'provider', 'ignore', 'proxySecretRef', 'gitImplementation');
    spec.reportIfSet({ verify: 'was not converted. Protect the source branch on the git host instead.' });
    const ref = spec.at('ref');
    const branch = ref.string('branch') ?? ref.string('name');
    const isPinned = ['tag', 'semver', 'commit'].some((key) => ref.has(key));
    if (isPinned || (!isBootstrap && !this.own.isCheckedOut(branch))) ref.hold(OTHER_REVISION);
  }

  #artifact(id: string): { generator: JsonObject; artifact: JsonObject } | undefined {
    return [...this.objects.values()]
      .filter(({ value }) => value.kind === 'ArtifactGenerator')
      .flatMap(({ value: generator }) =>
        objectsAt(generator, 'spec', 'artifacts').map((artifact) => ({ generator, artifact })),
      )
      .find(
        ({ generator, artifact }) => id === `ExternalArtifact/${namespaceOf(generator)}/${stringAt(artifact, 'name')}`,
      );
  }

  /** An ArtifactGenerator copies folders of its sources. Only plain copies of whole folders can be traced back. */
  #inArtifact(id: string, path: string, reference: Fields): string | undefined {
    const { generator = {}, artifact } = this.#artifact(id) ?? {};
    const copies = objectsAt(artifact, 'copy').map((copy) => ({
      from: /^@([^/]+)\/([^*?[{]*)(?:\*\*)$/.exec(stringAt(copy, 'from') ?? ''),
      to: repositoryPath(stringAt(copy, 'to')?.replace('@artifact', '')) ?? '',
      isPlain: Object.keys(copy).length === 2,
    }));
    const [copy, another] = copies.filter(({ to }) => isWithin(path, to) || isWithin(to, path));
    const source = objectsAt(generator, 'spec', 'sources').find(({ alias }) => alias === copy?.from?.[1]);
    if (!copy?.from || !copy.isPlain || another || !source || !isWithin(path, copy.to))
      return void reference.hold(
        'is an artifact that is not a plain copy of one folder here. Point it at the GitRepository, and import again.',
      );
    const sourceId = `${stringAt(source, 'kind')}/${stringAt(source, 'namespace') ?? namespaceOf(generator)}/${stringAt(source, 'name')}`;
    if (sourceId.startsWith('ExternalArtifact/'))
      return void reference.hold(
        'is an artifact of another artifact. Point it at the GitRepository, and import again.',
      );
    return this.resolve(sourceId, posix.join(copy.from[2] ?? '', path.slice(copy.to.length)), reference);
  }
}
