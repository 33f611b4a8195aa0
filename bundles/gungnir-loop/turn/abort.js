/**
 * Settle as `work` does, or reject with `explain(reason)` the moment `signal` aborts.
 * @template T
 * @param {T | Promise<T>} work
 * @param {AbortSignal} signal
 * @param {(reason: unknown) => unknown} [explain]
 * @returns {Promise<T>}
 */
export function unlessAborted(work, signal, explain = (reason) => reason) {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(explain(signal.reason))
    if (signal.aborted) giveUp()
    else signal.addEventListener('abort', giveUp, { once: true })
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', giveUp))
  })
}
