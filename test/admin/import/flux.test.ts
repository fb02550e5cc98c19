import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateX25519Identity, identityToRecipient } from 'age-encryption';
import { describe, expect, it } from 'vitest';
import { releaseNameOf } from '../../../src/admin/import/flux/helm-release.js';
import { substitute } from '../../../src/admin/import/flux/variables.js';
import { usePrograms } from '../../source/programs.js';
import { ONLY_DATA, formsOf, secret } from '../../support/secrets.js';
import { tool } from '../../support/tools.js';
import { configMap, deployment, echoChart, imported, lineOf, yaml } from './rig.js';

const programs = usePrograms();

const flux =
  (group: string, kind: string) =>
  (name: string, spec: object, namespace = 'flux-system') => ({
    apiVersion: `${group}.toolkit.fluxcd.io/v1`,
    kind,
    metadata: { name, namespace },
    spec,
  });
const HERE = { kind: 'GitRepository', name: 'flux-system', namespace: 'flux-system' };
const kustomization = (name: string, path: string, spec = {}) =>
  flux('kustomize', 'Kustomization')(name, { path, prune: true, interval: '1m', sourceRef: HERE, ...spec });
const release = flux('helm', 'HelmRelease');
const local = { chart: { spec: { chart: './charts/echo', sourceRef: HERE } } };
const remote = (chart: string, version?: string) => ({
  chart: { spec: { chart, version, sourceRef: { kind: 'HelmRepository', name: 'charts' } } },
});
const REPOSITORY = flux('source', 'HelmRepository')('charts', { url: 'https://charts.example.com/' });

describe('Kustomizations', () => {
  it('gives each cluster what Flux applied there, and adds nothing to pod templates', async () => {
    const web = deployment('web', {}, { env: [{ name: 'ZONE', value: '${zone:=none}-$${HOME}' }] });
    const result = await imported('flux', {
      'clusters/eu/all.yaml': yaml(
        configMap('vars', { replicas: '9', zone: 'eu' }, { namespace: 'flux-system' }),
        kustomization('db', './db', { targetNamespace: 'shop', prune: false, force: true }),
        kustomization('web', './web', {
          targetNamespace: 'shop',
          dependsOn: [{ name: 'db' }],
          images: [{ name: 'web', newTag: '2' }],
          components: ['../extra'],
          commonMetadata: { labels: { team: 'a' } },
          patches: [{ target: { kind: 'Deployment' }, patch: '- {op: add, path: /spec/paused, value: true}' }],
          postBuild: { substitute: { replicas: '3' }, substituteFrom: [{ kind: 'ConfigMap', name: 'vars' }] },
          ignore: [{ paths: ['/spec/replicas'], target: { kind: 'Deployment' } }],
        }),
      ),
      'clusters/us/all.yaml': yaml(kustomization('db', './db', { targetNamespace: 'shop', suspend: true })),
      'db/nested/db.yaml': yaml(deployment('db')),
      'db/skipped.yaml': yaml(configMap('skipped')),
      '.sourceignore': 'skipped.yaml',
      'web/kustomization.yaml': 'resources: [web.yaml]',
      'web/web.yaml': `# ours\n${yaml({ ...web, spec: { ...web.spec, replicas: '${replicas}' } })}`,
      'extra/kustomization.yaml': 'apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [a.yaml]',
      'extra/a.yaml': yaml(configMap('extra')),
    });
    expect(result.findings).toEqual([]);
    expect(result.text('manifests/web/web.yaml')).toMatch(/^# ours/);
    const fleet = await result.decided();
    expect(fleet.names('eu')).toEqual(['flux-system/vars', 'shop/db', 'shop/extra', 'shop/web']);
    const { metadata, spec } = fleet.manifest('eu', 'web');
    expect(metadata).toMatchObject({
      labels: { team: 'a' },
      annotations: { 'gitmada.io/depends-on': 'shop/Deployment/db', 'gitmada.io/ignore-fields': '/spec/replicas' },
    });
    expect(spec).toMatchObject({ replicas: 3, paused: true });
    expect(spec.template).toEqual(
      deployment('web', {}, { image: 'web:2', env: [{ name: 'ZONE', value: 'eu-${HOME}' }] }).spec.template,
    );
    expect(fleet.annotations('eu', 'db')).toEqual({ 'helm.sh/resource-policy': 'keep', 'gitmada.io/recreate': 'true' });
    expect(fleet.waits('db')).toEqual([expect.stringMatching(/^Suspension\/.* on us$/)]);
  });

  it("keeps a generated ConfigMap's name when a variable is in its data", async () => {
    const tree = {
      'clusters/eu/all.yaml': yaml(kustomization('web', './web', { postBuild: { substitute: { zone: 'eu' } } })),
      'web/kustomization.yaml': 'configMapGenerator: [{name: web, literals: ["zone=in ${zone}"]}]',
    };
    const folder = programs.folder();
    writeFileSync(join(folder, 'kustomization.yaml'), tree['web/kustomization.yaml']);
    const name = /name: (web-\w+)/.exec(execFileSync('kustomize', ['build', folder]).toString())![1]!;
    const fleet = await (await imported('flux', tree)).decided();
    expect(fleet.manifest('eu', name).data).toEqual({ zone: 'in eu' });
  });

  it('lists what it cannot convert, and holds back what would differ and what waits for that', async () => {
    const tree = {
      'clusters/eu/all.yaml': yaml(
        kustomization('a', './a', { postBuild: { substituteFrom: [{ kind: 'Secret', name: 'live' }] } }),
        kustomization('b', './b', { dependsOn: [{ name: 'a' }], novelty: { on: true }, force: 'yes' }),
        kustomization('out', '../up'),
        kustomization('other', './a', { sourceRef: { kind: 'OCIRepository', name: 'other' } }),
        flux('notification', 'Alert')('chat', {}),
      ),
      'a/a.yaml': `# first\n${yaml(configMap('a', { token: '${token:=unset}' }))}`,
      'b/b.yaml': yaml(configMap('b')),
      'unused/release.yaml': yaml(release('unused', local)),
    };
    const result = await imported('flux', tree);
    const at = (text: string) => lineOf(tree, 'clusters/eu/all.yaml', text);
    expect(result.places).toEqual([
      'a/a.yaml:2 ImportHeld',
      `${at('force')} NotConverted`,
      `${at('novelty')} NotConverted`,
      expect.stringMatching(/all.yaml:\d+ ImportHeld/),
      expect.stringMatching(/all.yaml:\d+ ImportHeld/),
      `${at('notification')} NotConverted`,
      'unused/release.yaml:1 NotConverted',
    ]);
    expect(result.held).toEqual(['apps/a', 'apps/b']);
    expect((await result.decided()).names('eu')).toEqual([]);
  });

  it.each([
    ['${n}', 3],
    ['${empty}', null],
    ['a${n}', 'a3'],
    ['${quote}${n}${quote}', '3'],
    ['x: ${n}\n', 'x: 3\n'],
    ['${empty:-${word}}', 'Hello'],
    ['${word:1:3} ${word/l/L} ${word^^}', 'ell HeLlo HELLO'],
    ['$word $${word}', '$word ${word}'],
  ])('substitutes %j as %j', (text, expected) => {
    const values = { n: '3', empty: '', quote: '"', word: 'Hello' };
    expect(substitute({ text }, (name) => values[name])).toEqual({ value: { text: expected }, unknown: [] });
  });
});

describe('HelmReleases', () => {
  it('joins the overlays of a release into one Chart, with the precedence of Flux', async () => {
    const overlay = (size: string) =>
      yaml({
        resources: ['../base'],
        patches: [{ target: { kind: 'HelmRelease' }, patch: `- {op: add, path: /spec/values/size, value: ${size}}` }],
      });
    const result = await imported('flux', {
      ...echoChart('charts/echo'),
      'clusters/eu/all.yaml': yaml(kustomization('apps', './eu', { prune: false })),
      'clusters/us/all.yaml': yaml(kustomization('apps', './us')),
      'eu/kustomization.yaml': overlay('big'),
      'us/kustomization.yaml': overlay('small'),
      'base/kustomization.yaml': yaml({
        resources: ['release.yaml'],
        generatorOptions: { disableNameSuffixHash: true },
        configMapGenerator: [
          { name: 'values', namespace: 'flux-system', files: ['values.yaml'], literals: ['port=80'] },
        ],
      }),
      'base/values.yaml': 'a: file\nb: file\n',
      'base/release.yaml': yaml(
        release('web', {
          ...local,
          targetNamespace: 'shop',
          install: { createNamespace: true },
          valuesFrom: [
            { kind: 'ConfigMap', name: 'values', valuesKey: 'port', targetPath: 'http.port' },
            { kind: 'ConfigMap', name: 'values' },
          ],
          values: { b: 'inline', http: { port: 1 } },
          driftDetection: { mode: 'enabled', ignore: [{ paths: ['/data/extra'], target: { kind: 'ConfigMap' } }] },
          postRenderers: [{ kustomize: { patches: [{ patch: yaml(configMap('shop-web', { extra: 'patched' })) }] } }],
        }),
      ),
    });
    expect(result.findings).toEqual([]);
    expect(result.documents('charts/shop-web/release.yaml')[0].spec).toEqual({
      path: 'manifests/charts/echo',
      valuesFiles: ['manifests/base/values.yaml'],
      values: { b: 'inline', http: { port: 80 } },
      valuesByCluster: [
        { targetCluster: { clusterNames: ['eu'] }, values: { size: 'big' } },
        { targetCluster: { clusterNames: ['us'] }, values: { size: 'small' } },
      ],
    });
    const fleet = await result.decided();
    expect(fleet.values('us', 'shop-web')).toEqual({ a: 'file', b: 'inline', http: { port: 80 }, size: 'small' });
    expect(fleet.manifest('us', 'shop-web')).toMatchObject({
      metadata: { namespace: 'shop', annotations: { 'gitmada.io/ignore-fields': '/data/extra' } },
      data: { extra: 'patched' },
    });
    expect(['eu', 'us'].map((on) => fleet.annotations(on, 'shop-web')['helm.sh/resource-policy'])).toEqual([
      'keep',
      undefined,
    ]);
  });

  it('takes an exact version from what is at hand, and otherwise holds the release back', async () => {
    const oci = flux('source', 'OCIRepository')('oci', {
      url: 'oci://registry.example.com/team/oci',
      ref: { tag: '1.0.0_b' },
    });
    const patches = [{ target: { kind: 'Deployment', name: 'oci' }, patch: '[{op: remove, path: /spec/replicas}]' }];
    const tree = {
      'clusters/eu/all.yaml': yaml(
        REPOSITORY,
        oci,
        release('oci', {
          chartRef: { kind: 'OCIRepository', name: 'oci' },
          postRenderers: [{ kustomize: { patches } }],
        }),
        release('locked', { ...remote('locked', '^2.1'), dependsOn: [{ name: 'oci' }], install: { crds: 'Skip' } }),
        { ...release('exported', remote('exported', '3.x')), status: { history: [{ chartVersion: '3.4.5' }] } },
        release('range', remote('locked', '>=3')),
      ),
      'other/Chart.lock': yaml({ dependencies: [{ name: 'locked', version: '2.3.4' }] }),
    };
    const result = await imported('flux', tree);
    const chart = (name: string) => result.documents(`charts/${name}/release.yaml`)[0];
    expect(chart('oci').spec).toEqual({
      repository: 'oci://registry.example.com/team/oci',
      version: '1.0.0+b',
      disableHooks: true,
    });
    expect(result.documents('charts/oci/release.yaml')[1].spec).toMatchObject({
      resourceSelectors: [{ kind: 'Deployment', namespace: 'flux-system', name: 'oci' }],
      overrideRules: [{ overriders: { plaintext: [{ operator: 'remove', path: '/spec/replicas' }] } }],
    });
    expect(chart('locked')).toMatchObject({
      metadata: { annotations: { 'gitmada.io/depends-on': 'flux-system/Chart/oci' } },
      spec: { repository: 'https://charts.example.com', chart: 'locked', version: '2.3.4', skipCRDs: true },
    });
    expect(chart('exported').spec.version).toBe('3.4.5');
    expect(
      result.findings
        .slice(0, 2)
        .map(({ message }) => message)
        .sort(),
    ).toEqual([
      expect.stringMatching(/^Flux adds a suffix to the chart version of oci,/),
      expect.stringMatching(/^disableHooks was set for exported, locked, oci, range,/),
    ]);
    expect(result.places.slice(2)).toEqual([`${lineOf(tree, 'clusters/eu/all.yaml', '>=3')} ImportHeld`]);
    expect(result.held).toEqual(['charts/range']);
  });

  it('lists the charts from git whose version Flux extends with the commit', async () => {
    const revision = ({ chart }: { chart: { spec: object } }) => ({
      chart: { spec: { ...chart.spec, reconcileStrategy: 'Revision' } },
    });
    const result = await imported('flux', {
      ...echoChart('charts/echo'),
      'clusters/eu/all.yaml': yaml(
        REPOSITORY,
        release('plain', local),
        release('git', revision(local)),
        release('remote', revision(remote('web', '1.0.0'))),
      ),
    });
    expect(result.findings.filter(({ message }) => message.includes('suffix'))).toMatchObject([
      { code: 'NotConverted', message: expect.stringContaining('version of git, and gitmada') },
    ]);
  });

  it('shortens a long release name as Flux does', () => {
    expect(releaseNameOf('with-a-nice-object-name', 'a-very-lengthy-target-namespace')).toBe(
      'a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3',
    );
  });
});

it('copies encrypted files byte for byte, and holds back what needs their values', async () => {
  const [sops, recipient] = [await tool('sops'), await identityToRecipient(await generateX25519Identity())];
  const encrypt = (text: string, ...flags: string[]) => {
    const file = join(programs.folder(), 'plain.yaml');
    writeFileSync(file, text);
    return execFileSync(sops, ['encrypt', '--age', recipient, ...flags, file], {
      env: { SOPS_DISABLE_VERSION_CHECK: '1' },
    }).toString();
  };
  const tree = {
    ...echoChart('charts/echo'),
    'clusters/eu/all.yaml': yaml(
      kustomization('apps', './apps', {
        decryption: { provider: 'sops', secretRef: { name: 'age' } },
        targetNamespace: 'shop',
      }),
    ),
    'apps/kustomization.yaml': yaml({
      resources: ['db.yaml', 'releases.yaml'],
      generatorOptions: { disableNameSuffixHash: true },
      secretGenerator: [{ name: 'values', files: ['values.yaml'] }],
    }),
    'apps/db.yaml': encrypt(yaml(secret('db', { 'values.yaml': 'password: hunter2-first' })), ...ONLY_DATA),
    'apps/values.yaml': encrypt('password: hunter2-second\n'),
    'apps/releases.yaml': yaml(
      release('from-file', { ...local, valuesFrom: [{ kind: 'Secret', name: 'values' }] }),
      release('from-secret', { ...local, valuesFrom: [{ kind: 'Secret', name: 'db' }] }),
    ),
  };
  const result = await imported('flux', tree);
  for (const file of ['apps/db.yaml', 'apps/values.yaml']) expect(result.text(`manifests/${file}`)).toBe(tree[file]);
  const written = [...result.files.keys()]
    .filter((path) => !path.startsWith('manifests/'))
    .map(result.text)
    .join();
  for (const text of ['ENC[', ...formsOf('hunter2')]) expect(written).not.toContain(text);
  expect(result.documents('charts/from-file/release.yaml')[0].spec.valuesFiles).toEqual(['manifests/apps/values.yaml']);
  expect(result.held).toEqual(['charts/from-secret']);
  const fleet = await result.decided({ eu: {} }, { 'gitmada.io/age-recipients': recipient });
  expect([...fleet.ledger.bindings.keys()].sort()).toEqual(['/ConfigMap/shop/from-file', '/Secret/shop/db']);
});

describe('what Flux does without saying so', () => {
  it('takes any $$ for an escaped $', () => {
    expect(substitute({ run: 'echo $$HOME $$$${x} $$${x} $1' }, () => 'a').value).toEqual({
      run: 'echo $HOME $${x} $a $1',
    });
  });

  it('follows the patches that the bootstrap Kustomization applies to itself', async () => {
    const patch = yaml(
      kustomization('flux-system', './clusters/eu', { prune: false, postBuild: { substitute: { site: 'eu' } } }),
    );
    const result = await imported('flux', {
      'clusters/eu/flux-system/sync.yaml': yaml(kustomization('flux-system', './clusters/eu')),
      'clusters/eu/flux-system/kustomization.yaml': yaml({ resources: ['sync.yaml'], patches: [{ patch }] }),
      'clusters/eu/site.yaml': yaml(configMap('site', { site: '${site}' })),
    });
    expect((await result.decided()).manifest('eu', 'site')).toMatchObject({
      metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } },
      data: { site: 'eu' },
    });
  });

  it('makes no cycle of an order that works because Flux does not wait for health', async () => {
    const result = await imported('flux', {
      ...echoChart('charts/echo'),
      'clusters/eu/all.yaml': yaml(
        kustomization('first', './first'),
        kustomization('second', './second', { dependsOn: [{ name: 'first' }] }),
      ),
      'first/all.yaml': yaml(
        release('a', { ...local, dependsOn: [{ name: 'b' }] }),
        deployment('web', {}, { envFrom: [{ configMapRef: { name: 'used' } }] }),
      ),
      'second/all.yaml': yaml(release('b', local), configMap('used'), configMap('other')),
    });
    const fleet = await result.decided();
    const awaitedBy = (name: string) => fleet.annotations('eu', name)?.['gitmada.io/depends-on'];
    expect([awaitedBy('used'), awaitedBy('other')]).toEqual([undefined, 'default/Deployment/web, flux-system/Chart/a']);
    expect(result.text('charts/a/release.yaml')).toContain('depends-on: flux-system/Chart/b\n');
    expect(result.text('charts/b/release.yaml')).toContain('depends-on: default/Deployment/web\n');
  });

  it("lists each place where a Secret's value is copied, and a variable that may be in an encrypted one", async () => {
    const metadata = { name: 'plain', namespace: 'flux-system' };
    const encrypted = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'hidden' }, sops: { version: '3' } };
    const substituteFrom = [{ kind: 'Secret', name: 'plain', optional: true }];
    const tree = {
      'clusters/eu/all.yaml': yaml(
        { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { token: 'hunter2' } },
        REPOSITORY,
        kustomization('web', './web', { postBuild: { substituteFrom } }),
        release('db', {
          ...remote('db', '1.0.0'),
          valuesFrom: [{ kind: 'Secret', name: 'plain', valuesKey: 'token', targetPath: 'password' }],
        }),
      ),
      'web/web.yaml': yaml(configMap('web', { token: '${token}' })),
      'web/hidden.yaml': yaml({ ...encrypted, stringData: { url: 'ENC[AES256_GCM,data:x]' } }),
    };
    const { findings } = await imported('flux', tree);
    const saying = (text: string) => findings.filter(({ message }) => message.includes(text));
    expect(saying('is a Secret that is not encrypted').map(({ message }) => message.split(' is ')[0])).toEqual([
      'Kustomization web: spec.postBuild.substituteFrom[0]',
      'HelmRelease db: spec.valuesFrom[0]',
    ]);
    expect(saying('also filled in the encrypted Secret hidden')).toHaveLength(1);
    expect(JSON.stringify(findings)).not.toContain('hunter2');
  });

  it('lists a dependency that is suspended, which Flux takes for ready and gitmada does not', async () => {
    const tree = {
      'clusters/eu/all.yaml': yaml(
        REPOSITORY,
        release('db', { ...remote('db', '1.0.0'), suspend: true }),
        release('web', { ...remote('web', '1.0.0'), dependsOn: [{ name: 'db' }] }),
      ),
    };
    const { findings } = await imported('flux', tree);
    expect(findings.at(-1)!.message).toMatch(/^web depends on db, which is suspended/);
  });

  it.each([
    ['post-install,post-upgrade', true],
    ['test,pre-upgrade,pre-delete', undefined],
  ])('turns off the hooks %s only if adoption would run them, and lists that', async (events, disableHooks) => {
    const result = await imported('flux', {
      ...echoChart('charts/echo'),
      'charts/echo/templates/hook.yaml': yaml(configMap('hook', {}, { annotations: { 'helm.sh/hook': events } })),
      'clusters/eu/all.yaml': yaml(release('web', local)),
    });
    expect(result.documents('charts/web/release.yaml')[0].spec.disableHooks).toBe(disableHooks);
    expect(result.findings.map(({ message }) => message)).toEqual(
      disableHooks ? [expect.stringMatching(/disableHooks.* web.* Remove it once/)] : [],
    );
  });
});
