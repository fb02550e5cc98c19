import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { openForge } from '../../src/forge/open.js';

export const TOKEN = 'tok-5ecret';

/**
 * A JSON server on loopback for one test. `handle` gives `[status, body, headers]`. Each function pushed to `faults`
 * may answer one request in its place, and is then dropped.
 */
export async function startServer(handle) {
  const requests = [];
  const faults = [];
  const server = createServer(async (incoming, response) => {
    const url = new URL(incoming.url, `http://${incoming.headers.host}`);
    const { method, headers } = incoming;
    const request = { method, url, headers, body: await json(incoming).catch(() => undefined) };
    requests.push(request);
    const fault = await faults[0]?.(request, () => handle(request));
    if (fault) faults.shift();
    if (fault === 'drop') return response.destroy();
    const [status, body, extra] = fault || handle(request);
    response.writeHead(status, { 'content-type': 'application/json', ...extra }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const writes = () => requests.filter(({ method, url }) => method !== 'GET' && !url.pathname.endsWith('/graphql'));
  return { url: `http://127.0.0.1:${server.address().port}`, requests, faults, writes };
}

/** Both forges cap a page at 100 items, and name the next in a Link header. */
function page({ url }, items, defaultSize, origin = url.origin) {
  const size = Math.min(100, Number(url.searchParams.get('per_page') ?? defaultSize));
  const number = Number(url.searchParams.get('page') ?? 1);
  const link = (to, rel) => {
    const target = new URL(url.pathname + url.search, origin);
    target.searchParams.set('page', to);
    return `<${target}>; rel="${rel}"`;
  };
  const links = [link(1, 'first'), ...(number * size < items.length ? [link(number + 1, 'next')] : [])];
  return [200, items.slice((number - 1) * size, number * size), { link: links.join(', ') }];
}

function store() {
  let lastId = 0;
  const state = {
    login: 'bot',
    comments: [],
    /** GitLab's newest pipeline, which takes a status that names none. */
    pipeline: 1,
    statuses: [],
    comment: (author, body) => state.comments.push({ id: ++lastId, author, body }),
    addStatus: (status) => state.statuses.push({ id: ++lastId, ...status }),
    /** Edits, or with no body deletes. */
    change(id, body) {
      const found = state.comments.find((each) => each.id === Number(id));
      if (!found) return [404, { message: 'Not Found' }];
      if (body === undefined) state.comments.splice(state.comments.indexOf(found), 1);
      else found.body = body;
      return body === undefined ? [204] : [200, {}];
    },
  };
  return state;
}

/** GitHub Enterprise Server as its REST reference describes it, with ops/fleet and its pull request 7. */
function github(state, request) {
  const { method, url, headers, body } = request;
  if (!headers['user-agent']) return [403, { message: 'A User-Agent is required' }];
  if (headers.authorization !== `Bearer ${TOKEN}`) return [401, { message: 'Bad credentials' }];
  const call = `${method} ${url.pathname.replace('/api/v3/repos/ops/fleet', '')}`;
  const [, id] = /^(?:PATCH|DELETE) \/issues\/comments\/(\d+)$/.exec(call) ?? [];
  const [, posted] = /^POST \/statuses\/(\w+)$/.exec(call) ?? [];
  const [, listed] = /^GET \/commits\/(\w+)\/statuses$/.exec(call) ?? [];
  const invalid = (message) => [422, { message: 'Validation Failed', errors: [{ code: 'custom', message }] }];
  if (body?.body?.length > 65_536) return invalid('body is too long');
  if (call === 'GET /api/v3/user') {
    const isApp = state.login.endsWith('[bot]');
    return isApp ? [403, { message: 'Resource not accessible by integration' }] : [200, { login: state.login }];
  }
  if (call === 'POST /api/graphql') return [200, { data: { viewer: { login: state.login } } }];
  if (call === 'GET /issues/7/comments') {
    const comments = state.comments.map(({ author, ...rest }) => ({ ...rest, user: author && { login: author } }));
    return page(request, comments, 30, state.linkOrigin);
  }
  if (call === 'POST /issues/7/comments') return [201, { id: state.comment(state.login, body.body) }];
  if (id) return state.change(id, body?.body);
  if (listed) {
    const statuses = state.statuses.filter(({ commit }) => commit === listed).reverse();
    return page(
      request,
      statuses.map(({ name, ...rest }) => ({ ...rest, context: name })),
      30,
    );
  }
  if (!posted) return [404, { message: 'Not Found' }];
  if (!['error', 'failure', 'pending', 'success'].includes(body.state)) return invalid('state is not in the list');
  if (body.description.length > 140 || /[\u{10000}-\u{10FFFF}]/u.test(body.description)) return invalid('description');
  state.addStatus({ commit: posted, name: body.context, state: body.state, description: body.description });
  return [201, {}];
}

/** GitLab as its REST reference describes it, with ops/edge/fleet and its merge request 7. */
function gitlab(state, request) {
  const { method, url, headers, body } = request;
  if (headers.authorization !== `Bearer ${TOKEN}`) return [401, { message: '401 Unauthorized' }];
  const call = `${method} ${url.pathname.replace('/api/v4/projects/ops%2Fedge%2Ffleet', '')}`;
  const [, id] = /^(?:PUT|DELETE) \/merge_requests\/7\/notes\/(\d+)$/.exec(call) ?? [];
  const [, posted] = /^POST \/statuses\/(\w+)$/.exec(call) ?? [];
  const [, listed] = /^GET \/repository\/commits\/(\w+)\/statuses$/.exec(call) ?? [];
  /** The latest status of each pipeline. */
  const shown = (commit, name) => [
    ...new Map(
      state.statuses
        .filter((each) => each.commit === commit && each.name === name)
        .map((each) => [each.pipeline, each]),
    ).values(),
  ];
  if (call === 'GET /api/v4/user') return [200, { username: state.login }];
  if (call === 'GET /merge_requests/7/notes') {
    const notes = state.comments.map(({ author, ...rest }) => ({ ...rest, author: author && { username: author } }));
    return page(request, url.searchParams.get('sort') === 'asc' ? notes : notes.reverse(), 20, state.linkOrigin);
  }
  if (call === 'POST /merge_requests/7/notes') return [201, { id: state.comment(state.login, body.body) }];
  if (id) return state.change(id, body?.body);
  if (listed) {
    const found = shown(listed, url.searchParams.get('name')).map(({ id, state, description, pipeline }) => ({
      id,
      status: state,
      description,
      pipeline_id: pipeline,
    }));
    return page(request, found, 20);
  }
  if (!posted) return [404, { message: '404 Not found' }];
  if (!['pending', 'running', 'success', 'failed', 'canceled', 'skipped'].includes(body.state))
    return [400, { error: 'state does not have a valid value' }];
  const pipeline = body.pipeline_id ?? state.pipeline;
  const open = shown(posted, body.name).find((each) => each.pipeline === pipeline && each.state === 'running');
  if (body.state === 'running' && open) return [400, { message: 'Cannot transition status via :run from :running' }];
  const status = { commit: posted, name: body.name, state: body.state, description: body.description, pipeline };
  // An open status is changed in place, and so keeps its id.
  state.addStatus({ ...status, ...(open && { id: open.id }) });
  return [201, {}];
}

export async function startForge(kind, token = TOKEN) {
  const state = store();
  const server = await startServer((request) => ({ github, gitlab })[kind](state, request));
  const [api, project] = kind === 'github' ? ['/api/v3', 'ops/fleet'] : ['/api/v4', 'ops/edge/fleet'];
  const address = { kind, apiUrl: server.url + api, project };
  return Object.assign(state, server, address, { forge: openForge({ ...address, token: async () => token }) });
}

/** A clock whose sleeps return at once, and are recorded in `slept`. */
export function instantClock() {
  const clock = {
    time: 0,
    slept: [],
    now: () => clock.time,
    elapsed: () => clock.time,
    random: () => 0.5,
    async sleep(ms) {
      clock.slept.push(ms);
      clock.time += ms;
    },
  };
  return clock;
}
