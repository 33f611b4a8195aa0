/**
 * Settle as `work` does, or reject with `explain(reason)` when `signal` aborts first. Work that
 * is done already wins over an abort that is yet to come.
 * @template T
 * @param {T | Promise<T>} work
 * @param {AbortSignal} signal
 * @param {(reason: unknown) => unknown} [explain]
 * @returns {Promise<T>}
 */
export function unlessAborted(work, signal, explain = (reason) => reason) {
  const aborted = Promise.withResolvers()
  const giveUp = () => aborted.reject(explain(signal.reason))
  if (signal.aborted) giveUp()
  else signal.addEventListener('abort', giveUp, { once: true })
  const first = /** @type {Promise<T>} */ (Promise.race([aborted.promise, work]))
  return first.finally(() => signal.removeEventListener('abort', giveUp))
}
