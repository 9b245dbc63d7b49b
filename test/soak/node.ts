import { createGateway } from '../../src/gateway.ts';

// One node of the soak: a gateway that tells its parent what it holds on to, and does not outlive it.
process.on('disconnect', () => process.exit());
const gateway = await createGateway(JSON.parse(process.argv[2] as string));
process.send?.(gateway.url);

process.on('message', () => {
  globalThis.gc?.();
  const resources = process.getActiveResourcesInfo();
  const count = (name: string) => resources.filter((resource) => resource === name).length;
  process.send?.({
    heapBytes: process.memoryUsage().heapUsed,
    sockets: count('TCPSocketWrap'),
    timers: count('Timeout'),
  });
});
