// Stands in for the gateway's HTTP server and the agent's client. Git's protocol is the real one, at both ends.
import { serveReceivePack } from '../../../../src/gateway/git/receive-pack.js';
import { ADVERTISEMENT, serveUploadPack } from '../../../../src/gateway/git/upload-pack.js';
import type { GatewayService, StatusPush } from '../../../../src/gateway/service.js';
import { GitError } from '../../../../src/git/errors.js';
import type { ClusterTips, GatewayPoll } from '../../../../src/git/gateway-link.js';
import { WireRemote } from '../../../../src/git/protocol/wire-remote.js';
import type { Remote } from '../../../../src/git/remote.js';
import { statusRef } from '../../../../src/state/refs.js';
import type { Call } from '../../history/history.js';
import type { Process } from '../../runtime/process.js';
import { SECOND } from '../../runtime/scheduler.js';
import type { Host } from '../host.js';
import { signingKeyOf } from '../keys.js';
import { GATEWAY_URL } from '../source-files.js';
import { type Replica, gatewayUnreachable } from './ingress.js';

/** The server answers that a push is pending after this long, and the client gives up on a silent server. */
const PUSH_WAIT_MS = 20 * SECOND;
const STALL_MS = 60 * SECOND;

/** A request that has reached a hub, from a cluster that may sign in. */
interface Exchange {
  readonly replica: Replica;
  readonly service: GatewayService;
  /** Aborts when the request has ended in any way. */
  readonly signal: AbortSignal;
  answer(result: unknown): void;
  fail(error?: Error): void;
  /** Runs this in the hub's process, unless the request has ended. */
  after(ms: number, run: () => void): void;
}

/**
 * The world emits `serving` (replica, cluster) whenever a hub answers, `heartbeat` (replica, cluster, hasCurrentReport),
 * and `acknowledged` (replica, cluster, commit).
 */
export function gatewayLink(host: Host, process: Process, cluster: string): Remote {
  const { world } = host;
  const send = <Answer>(call: Call, what: string, signal, handle: (exchange: Exchange) => void, routine = false) =>
    host.send(process, {
      ...{ call, what, signal, routine, unreachable: gatewayUnreachable },
      serve: () => arrive<Answer>(host, cluster, handle),
    });

  const upload = (body: Buffer) => (exchange: Exchange) =>
    exchange.answer(serveUploadPack(exchange.service, cluster, body));
  const remote = new WireRemote(GATEWAY_URL, {
    redact: (text) => text,
    advertise: (_, signal) => send('git-read', 'a greeting', signal, ({ answer }) => answer(ADVERTISEMENT), true),
    request: (service, body, signal) =>
      service === 'git-receive-pack'
        ? send('push', `a push of ${statusRef(cluster)}`, signal, (exchange) => receive(host, cluster, body, exchange))
        : send('git-read', body.includes('command=fetch') ? 'a fetch' : 'a listing', signal, upload(body)),
  });
  const poll = (request: GatewayPoll) => (exchange: Exchange) => {
    const { service, replica } = exchange;
    if (request.heartbeat) {
      const isSame = request.known.status === service.tipsOf(cluster).status;
      const hasCurrentReport = request.heartbeat.hasCurrentReport && isSame;
      service.heartbeat(cluster, { hasCurrentReport });
      world.emit('heartbeat', replica, cluster, hasCurrentReport);
    }
    hold(cluster, request, exchange);
  };
  return {
    url: GATEWAY_URL,
    gateway: { poll: (request, signal) => send('git-read', 'a poll', signal, poll(request), true) },
    listRefs: (...args) => remote.listRefs(...args),
    fetch: (...args) => remote.fetch(...args),
    push: (...args) => remote.push(...args),
  };
}

/** Takes a request through the Ingress to a hub, and checks the cluster's key on the way in and on the way out. */
function arrive<Answer>({ world }: Host, cluster: string, handle: (exchange: Exchange) => void): Promise<Answer> {
  const { ingress, scheduler } = world;
  return new Promise((resolve, reject) => {
    const replica = ingress.route(cluster);
    const ended = new AbortController();
    const { signal } = ended;
    const end = (settle: () => void) => {
      if (signal.aborted) return;
      ended.abort();
      settle();
    };
    const fail = (error: Error = gatewayUnreachable()) => end(() => reject(error));
    const stall = scheduler.after(STALL_MS, fail);
    signal.addEventListener('abort', () => (stall.run = undefined));
    if (ingress.outageFor(cluster)) world.count('requests that did not reach a running hub');
    if (ingress.outageFor(cluster) === 'hang') return;
    if (ingress.outageFor(cluster) || !replica) return fail();

    const service = replica.hub.gateway;
    const isAdmitted = () => {
      if (!service.isReady) fail();
      else if (!service.keysOf(cluster)?.includes(signingKeyOf(cluster).publicKey)) {
        world.emit('refused-key', cluster);
        fail(new GitError('Unauthorized', `The gateway does not accept this key for the cluster ${cluster}.`));
      }
      return !signal.aborted;
    };
    const answer = (result: Answer) => {
      if (signal.aborted || ingress.outageFor(cluster) || !isAdmitted()) return;
      world.emit('serving', replica, cluster);
      end(() => resolve(result));
    };
    const after = (ms: number, run: () => void) => {
      const timer = replica.process.after(ms, () => signal.aborted || run());
      signal.addEventListener('abort', () => (timer.run = undefined));
    };
    replica.connections.add(fail);
    signal.addEventListener('abort', () => replica.connections.delete(fail));
    const begin = () => isAdmitted() && handle({ replica, service, signal, answer, fail, after });
    if (replica.process.frozenUntil > scheduler.now) after(0, begin);
    else begin();
  });
}

function hold(cluster: string, { known, holdMs }: GatewayPoll, { service, signal, answer, after }: Exchange): void {
  const differs = (tips: ClusterTips) => tips.work !== known.work || tips.status !== known.status;
  if (holdMs === 0 || differs(service.tipsOf(cluster))) return answer(service.tipsOf(cluster));
  const unwatch = service.watch(cluster, () => differs(service.tipsOf(cluster)) && answer(service.tipsOf(cluster)));
  signal.addEventListener('abort', unwatch);
  after(holdMs, () => answer(known));
}

function receive({ world, name: pod }: Host, cluster: string, body: Buffer, exchange: Exchange): void {
  const { replica, service, signal, answer, fail, after } = exchange;
  const { branches } = world;
  const pushStatus = async (_: string, push: StatusPush) => {
    for (const [oid, object] of push.objects) branches.store.adopt(oid, object);
    branches.noteAuthor(push.to, pod);
    world.note(`${replica.host.name} receives the report ${push.to.slice(0, 8)} of ${cluster}`);
    world.emit('report', cluster, push);
    const result = await service.pushStatus(cluster, push, signal);
    if (!result.ok) return result;
    world.emit('acknowledged', replica, cluster, push.to);
    branches.noteAcknowledged({ ref: statusRef(cluster), from: push.from, to: push.to, actor: pod });
    return result;
  };
  after(PUSH_WAIT_MS, fail);
  const writer = { store: service.store, tipsOf: (name: string) => service.tipsOf(name), pushStatus };
  serveReceivePack(writer, cluster, body, signal).then(answer, (error) => {
    if (!signal.aborted) world.log(replica.host.name, [error]);
    fail();
  });
}

/** A hub's request to its own public URL. With `noProbe`, the hub's network has no way there. */
export function probeOf(host: Host, process: Process): (url: string, signal: AbortSignal) => Promise<void> {
  const { ingress, history } = host.world;
  return (_, signal) =>
    new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      if (ingress.outageFor() === 'hang') return;
      const isOwn = !history.setup.noProbe && !ingress.outageFor() && ingress.route()?.process === process;
      process.after(20, () => (isOwn ? resolve() : reject(gatewayUnreachable())));
    });
}
