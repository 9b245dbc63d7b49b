import { Counter } from 'prom-client';
import { RateLimiterMemory, RateLimiterRedis } from 'rate-limiter-flexible';
import { messageOf } from '../../errors.ts';
import type { Session } from '../../guard/session.ts';
import { createLogPace, registerGauge } from '../../monitoring.ts';
import type { Services } from '../../services.ts';
import type { LocalNode, Peers, PeersStatus } from '../peers.ts';
import { RedisCap } from './cap.ts';
import { RedisConnection } from './connection.ts';
import { Membership } from './membership.ts';
import type { Message } from './messages.ts';
import { Ownership } from './ownership.ts';
import { createPolling } from './polling.ts';
import { Rpc } from './rpc.ts';
import { readScope } from './scope.ts';
import { type Confirmation, spreadHold, syncHolds } from './stored-holds.ts';

/** How long a stalled node or Redis may delay an insert's answer, a start or a shutdown. */
const WAIT_MS = 1000;

/** The nodes on one Redis. While it is away, this node is a cluster of one. */
export function onRedis(services: Services, redisUrl: string, node: LocalNode): Peers {
  const { settings, log } = services;
  const connection = new RedisConnection(redisUrl, settings.redisPrefix, ['insert', 'nodes', 'slots']);
  const onError = report(services, status);
  const rpc = new Rpc(connection, handle, onError);
  const membership = new Membership((peer) => rpc.giveUpOn(peer));
  const sharedCap = new RedisCap(connection, membership, settings.maxQueries, onError);
  const parts = { node, connection, rpc, membership, onError, scope: () => scope };
  const ownership = new Ownership(services, parts);
  const { handle: handlePoll, ...polling } = createPolling(parts);
  let scope = '';
  /** Set while the scope is the backup's. */
  let relearnScope: (() => void) | undefined;
  let opened: Promise<void> | undefined;
  let joined: Promise<void> | undefined;
  let hasMissed = false;
  let isClosing = false;

  connection.on('message', (channel, payload) => channel === 'insert' && node.notified(payload));
  connection.on('up', () => {
    joined = join();
  });
  connection.on('beat', () => {
    if (isClosing) return;
    membership.beat();
    relearnScope?.();
    void rpc.tell({ type: 'alive' });
    if (node.holds.all.length > 0) syncHolds(connection, node.holds).catch(onError);
  });
  connection.on('down', (cause) => {
    hasMissed = true;
    if (!isClosing) log.warn({ cause: cause.message }, 'Redis is unavailable: this node carries on alone');
  });

  async function learnScope(open: () => Session): Promise<void> {
    relearnScope = undefined;
    const session = open();
    const relearn = (): void =>
      void learnScope(open).catch(() => {
        relearnScope = relearn;
      });
    scope = await readScope(session, settings);
    if (session.mayLag) relearnScope = relearn;
  }

  async function join(): Promise<void> {
    if (hasMissed) {
      log.info('Redis is back: this node has rejoined');
      node.followers.change();
    }
    membership.markAllSilent();
    const holds = syncHolds(connection, node.holds).catch(onError);
    for (const peer of await rpc.askAll({ type: 'joined', hasMissed }, WAIT_MS)) {
      if (typeof peer === 'string' && peer !== connection.id) membership.heard(peer);
    }
    await holds;
  }

  function handle(message: Message, from: string, signal: AbortSignal): unknown {
    const isOwn = from === connection.id;
    switch (message.type) {
      case 'joined':
        return isOwn ? connection.id : welcome(from, message.hasMissed);
      case 'alive':
        return isOwn || membership.heard(from);
      case 'left':
        return membership.left(from);
      case 'sync':
        return true;
      case 'changed':
        return node.followers.change();
      case 'stop skipping':
        return node.followers.stopSkipping(message.subject);
      case 'polled':
      case 'want':
      case 'list':
        return handlePoll(message, from);
      case 'hold':
        node.holds.merge(message.holds);
        return {
          isRead: message.holds.some(({ table }) => node.followers.readersOf(table)),
          nodes: membership.known + 1,
        } satisfies Confirmation;
      case 'load':
      case 'pages':
        return ownership.lend(message, signal);
    }
  }

  async function welcome(peer: string, peerHasMissed: boolean): Promise<string> {
    membership.heard(peer);
    rpc.giveUpOn(peer);
    if (peerHasMissed) node.followers.change();
    // A node that was alone has not shown its running queries yet.
    await sharedCap.reconcile();
    return connection.id;
  }

  function status(): PeersStatus {
    return connection.isUp
      ? { redis: 'up', nodes: membership.alive.length + 1 }
      : { redis: 'down', nodes: 1 };
  }

  return {
    sharedCap,
    status,
    async start(open) {
      // Joining comes first, so that even this node's first query is under the cluster's cap.
      opened ??= connection.open().then(() => joined);
      await opened;
      if (!scope) await learnScope(open);
    },
    async announce(table) {
      if (connection.isUp) connection.publish('insert', table).catch(onError);
      const answers = await rpc.askAll({ type: 'sync' }, WAIT_MS, membership.alive.length + 1);
      if (answers.includes(null)) node.notified(table);
    },
    ...polling,
    stopSkipping(subject) {
      node.followers.stopSkipping(subject);
      void rpc.tell({ type: 'stop skipping', subject });
    },
    everythingChanged() {
      node.followers.change();
      void rpc.tell({ type: 'changed' });
    },
    async hold(holds) {
      if (connection.isUp) await syncHolds(connection, node.holds).catch(onError);
      return (await spreadHold(rpc, holds)) === true;
    },
    borrowerOf: (plan) => ownership.borrowerOf(plan),
    pageBorrowerOf: (plan) => ownership.pageBorrowerOf(plan),
    createLimiter: (options) =>
      new RateLimiterRedis({
        ...options,
        storeClient: connection.redis,
        keyPrefix: connection.key('rate'),
        rejectIfRedisNotReady: true,
        // A client that is over its rate is refused without asking Redis again.
        inMemoryBlockOnConsumed: options.points + 1,
        insuranceLimiter: new RateLimiterMemory(options),
      }),
    async close() {
      isClosing = true;
      await rpc.askAll({ type: 'left' }, WAIT_MS, 1);
      connection.close();
    },
  };
}

/** Registers the metrics. Gives the way to report a failed command. */
function report({ log, registry }: Services, status: () => PeersStatus): (error: unknown) => void {
  registerGauge(registry, 'livehouse_redis_up', '1 while this node can use Redis', () =>
    Number(status().redis === 'up'),
  );
  registerGauge(
    registry,
    'livehouse_nodes',
    'The nodes that this node works with, itself included',
    () => status().nodes,
  );
  const errors = new Counter({
    name: 'livehouse_redis_errors_total',
    help: 'Redis commands that failed, so that this node did the work alone',
    registers: [registry],
  });
  const mayLog = createLogPace();
  return (error) => {
    errors.inc();
    if (!mayLog()) return;
    // Only the message: the error also holds the command, and so perhaps a result.
    log.warn({ cause: messageOf(error) }, 'a Redis command failed: this node does that work alone');
  };
}
