// What Node's HTTP client knows of a request and the adapters leave out, for watched turns only.
import { AsyncLocalStorage } from 'node:async_hooks'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { errorChain } from '@deepseek-ai/dsh-llm'

/**
 * @typedef {object} Exchange
 * @property {number} [status]
 * @property {string} [retryAfter]
 * @property {string} [unreached] Why no connection came about, to a server that never took one.
 */

/** @type {AsyncLocalStorage<Exchange>} */
const current = new AsyncLocalStorage()
/** @type {Set<string>} */
const reached = new Set()

/**
 * Notes in `exchange` what becomes of the last request that `work` makes.
 * @template T
 * @param {Exchange} exchange
 * @param {() => T} work
 */
export const noting = (exchange, work) => current.run(exchange, work)

/** @param {HostObject} agent @returns {() => void} Ends the watch. */
export function watchHttp(agent) {
  const agents = agent.ctx.get('agents')
  /** @type {WeakMap<object, Exchange>} */
  const exchanges = new WeakMap()
  /** @type {Record<string, (message: any) => void>} */
  const listeners = {
    'undici:request:create'({ request }) {
      if (initiatorOf(agents) !== agent || request.method !== 'POST') return
      // Node gives up after five silent minutes, whatever the adapter's own timeout is.
      request.headersTimeout = request.bodyTimeout = 0
      exchanges.set(request, current.getStore() ?? {})
    },
    'undici:client:sendHeaders': ({ request }) => void reached.add(String(request.origin)),
    'undici:request:headers'({ request, response: { statusCode, headers } }) {
      const exchange = exchanges.get(request)
      if (!exchange) return
      const fields = Array.isArray(headers) ? headers.map(String) : []
      const at = fields.findIndex((name, n) => n % 2 === 0 && /^retry-after$/i.test(name))
      exchange.status = statusCode
      exchange.retryAfter = at < 0 ? undefined : fields[at + 1]
    },
    'undici:request:error'({ request, error }) {
      const exchange = exchanges.get(request)
      if (exchange && !reached.has(String(request.origin))) exchange.unreached = errorChain(error)
    },
  }
  const channels = Object.entries(listeners)
  for (const [name, listener] of channels) subscribe(name, listener)
  return () => channels.forEach(([name, listener]) => unsubscribe(name, listener))
}

/** A subscriber that throws would crash the host. @param {HostObject} agents */
function initiatorOf(agents) {
  try {
    return agents.currentInitiator()
  } catch {
    return undefined // the registry is gone once the host shuts down
  }
}
