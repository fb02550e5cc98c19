import type { GridSnapshot, Notice, PanelLine, PanelSection } from '../protocol.js';
import { age, badge, byId, make, updateChildren } from './dom.js';
import { type PageView, leadsTo } from './view.js';

export async function fetchApi<Answer>(path: string): Promise<Answer> {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(path === 'feed' ? 15_000 : 60_000) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Answer;
}

function drawLine({ state, lead, text, time }: PanelLine, now: number): HTMLElement {
  const when = time === undefined ? undefined : make('span', 'when faint', `${age(now - time)} ago`);
  return make(
    'div',
    'line',
    when,
    state ? badge(state) : undefined,
    lead ? make('strong', '', lead) : undefined,
    ...text
      .split('\n')
      .filter(Boolean)
      .map((part) => make('p', '', part)),
  );
}

function drawSection({ title, lines = [], table }: PanelSection, now: number): HTMLElement {
  const rows = table?.map((cells, index) =>
    make('tr', '', ...cells.map((cell) => make(index === 0 ? 'th' : 'td', '', cell))),
  );
  return make(
    'section',
    '',
    make('h3', '', title),
    ...lines.map((line) => drawLine(line, now)),
    rows && make('table', '', ...rows),
  );
}

function drawNotice({ state, subject, message, resource = '', cluster = '' }: Notice): HTMLElement {
  const line = drawLine({ state, lead: subject, text: message }, 0);
  return resource || cluster ? leadsTo(make('button', 'notice', line), { resource, cluster }) : line;
}

function drawOverview({ notices, noticesLeftOut, rollouts }: GridSnapshot): HTMLElement[] {
  const end =
    notices.length === 0
      ? 'Nothing needs attention.'
      : noticesLeftOut > 0
        ? `${noticesLeftOut} more. Use the filters, or gitmada status --all.`
        : '';
  return [
    ...(rollouts.length > 0 ? [make('section', '', make('h3', '', 'Rollouts'), ...rollouts.map(drawNotice))] : []),
    make(
      'section',
      '',
      make('h3', '', 'Needs attention'),
      ...notices.map(drawNotice),
      end ? make('p', 'faint', end) : undefined,
    ),
  ];
}

function drawTitle({ resource, cluster }: PageView): HTMLElement {
  const [, kind, namespace, name] = resource.split('/');
  const close = leadsTo(make('button', 'close', '✕'), { resource: '', cluster: '' });
  close.ariaLabel = 'Close';
  const everywhere =
    resource && cluster ? leadsTo(make('button', 'link', 'Show all clusters'), { cluster: '' }) : undefined;
  const title = resource ? [namespace, name].filter(Boolean).join('/') : cluster;
  return make(
    'header',
    '',
    close,
    make('span', 'faint', resource ? `${kind}${cluster && ` on ${cluster}`} ` : 'Cluster'),
    everywhere,
    make('h2', '', title),
  );
}

/**
 * A part of the panel whose content comes from the server. It is fetched again when the fleet changes. An answer that
 * arrives after the selection has changed is dropped.
 */
class FetchedSections {
  #path = '';
  #version?: string;
  #busy = false;
  #sections: readonly PanelSection[] = [];

  constructor(
    readonly title: string,
    readonly redraw: () => void,
  ) {}

  sections(path: string, version: string): readonly PanelSection[] {
    if (path !== this.#path) {
      this.#path = path;
      this.#version = undefined;
      this.#sections = [{ title: this.title, lines: [{ text: 'Loading…' }] }];
    }
    if (version !== this.#version && !this.#busy) void this.#load(path, version);
    return this.#sections;
  }

  async #load(path: string, version: string): Promise<void> {
    this.#busy = true;
    const answer = await fetchApi<PanelSection[]>(path).catch((error: unknown) => String(error));
    this.#busy = false;
    if (path !== this.#path) return this.redraw();
    // After a failure, leave the version unset, so that the next poll fetches again.
    if (typeof answer === 'string')
      this.#sections = [{ title: this.title, lines: [{ text: `${this.title} could not be loaded. ${answer}` }] }];
    else {
      this.#sections = answer;
      this.#version = version;
      this.redraw();
    }
  }
}

/**
 * The panel beside the grid. It shows details of the selected resource or cluster, or else everything that needs
 * attention.
 */
export class Panel {
  readonly #detail: FetchedSections;
  readonly #decisions: FetchedSections;

  constructor(redraw: () => void) {
    this.#detail = new FetchedSections('Status', redraw);
    this.#decisions = new FetchedSections('Recent decisions', redraw);
  }

  draw(snapshot: GridSnapshot, version: string, view: PageView, now: number): void {
    const { resource, cluster } = view;
    const chosen = resource !== '' || cluster !== '';
    const details = chosen
      ? this.#detail.sections(`detail?${new URLSearchParams({ resource, cluster })}`, version)
      : [];
    const decisions =
      resource || !cluster
        ? this.#decisions.sections(`decisions?${new URLSearchParams({ resource })}`, String(snapshot.sequence))
        : [];
    const draw = (section: PanelSection): HTMLElement => drawSection(section, now);
    updateChildren(byId('detail'), chosen ? [drawTitle(view), ...details.map(draw)] : drawOverview(snapshot));
    updateChildren(byId('decisions'), decisions.map(draw));
  }
}
