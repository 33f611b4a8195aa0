// Takes out of a tool's result the secrets that Python has named.

export class Masks {
  #masks

  /** @param {[string, string][]} masks Each is a pattern whose first group stays, and what follows it. */
  constructor(masks) {
    this.#masks = masks.map(([pattern, shown]) => ({ pattern: new RegExp(pattern, 'g'), shown }))
  }

  /** @param {HostObject} result */
  over(result) {
    if (this.#masks.length === 0) return result
    const content = result.content.map((/** @type {HostObject} */ block) =>
      block.type === 'text' ? this.#masked(block) : block,
    )
    return { ...result, content, meta: this.#masked(result.meta) }
  }

  /** @param {unknown} value */
  areIn(value) {
    return this.#masks.some(({ shown }) => JSON.stringify(value)?.includes(shown))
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
