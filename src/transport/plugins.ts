import type { Plugin } from 'graphql-yoga';
import type { Logger } from 'pino';

/** The hooks through which a plugin can get at results. */
const RESULT_HOOKS = [
  'onExecute',
  'onSubscribe',
  'onParams',
  'onExecutionResult',
  'onResultProcess',
  'onPluginInit',
  'instrumentation',
];

const observers = new WeakSet<object>();

/**
 * Declares that a plugin only observes, as for logs, metrics or traces, and gives it back. It may refuse an
 * operation, but must not change results or replace the executor. Subscribers then still share their execution.
 */
export function observeOnly<P extends object>(plugin: P): P {
  observers.add(plugin);
  return plugin;
}

/** Whether results may be shared with these plugins. Logs each plugin that prevents it. */
export function allowsSharing(plugins: readonly Plugin[], log: Logger): boolean {
  const changers = plugins.flatMap((plugin, position) => {
    const hooks = observers.has(plugin) ? [] : RESULT_HOOKS.filter((hook) => hook in plugin);
    return hooks.length > 0 ? { position, hooks } : [];
  });
  for (const changer of changers) {
    log.warn(
      changer,
      'a plugin switches shared execution off; wrap it in observeOnly() if it changes no result',
    );
  }
  return changers.length === 0;
}
