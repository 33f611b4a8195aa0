// Takes out of a tool's result the secrets that Python has named.

/** @typedef {{masks: [string, string][], writers: string[], refusal: string}} Masking */

export class Masks {
  #masks
  #writers
  #refusal

  /** @param {Masking} masking Each mask is a pattern whose first group stays, and what follows it. */
  constructor({ masks, writers, refusal }) {
    this.#masks = masks.map(([pattern, shown]) => ({ pattern: new RegExp(pattern, 'g'), shown }))
    this.#writers = writers
    this.#refusal = refusal
  }

  /** @param {HostObject} result */
  over(result) {
    if (this.#masks.length === 0) return result
    const content = result.content.map((/** @type {HostObject} */ block) =>
      block.type === 'text' ? this.#masked(block) : block,
    )
    return { ...result, content, meta: this.#masked(result.meta) }
  }

  /** A call that would write a mask where its secret stood is refused. @param {HostObject} call */
  refusalOf({ name, arguments: given }) {
    if (!this.#writers.includes(name)) return undefined
    const text = JSON.stringify(given) ?? ''
    return this.#masks.some(({ shown }) => text.includes(shown)) ? this.#refusal : undefined
  }

  /** @param {unknown} value @returns {any} */
  #masked(value) {
    if (typeof value === 'string') {
      return this.#masks.reduce(
        (text, { pattern, shown }) => text.replace(pattern, (_, before) => before + shown),
        value,
      )
    }
    if (Array.isArray(value)) return value.map((each) => this.#masked(each))
    if (typeof value !== 'object' || value === null) return value
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, this.#masked(each)]))
  }
}
