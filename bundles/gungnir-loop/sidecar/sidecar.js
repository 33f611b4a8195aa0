// The channel to the Python process: JSON lines on a descriptor that no `print` reaches.

const HEARTBEATS = 4
const START_GRACE_MS = 30_000
const EXIT_GRACE_MS = 2000

/** @typedef {(method: string, args: any, answer: (value: unknown) => void) => void} Handler */

export class Sidecar {
  /** Why it is gone, once it is. @type {Error | undefined} */
  death
  #child
  #channel
  #exited = Promise.withResolvers()
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  #asked = new Map()
  #lastAsk = 0
  #missedBeats
  #heartbeat
  #onDeath

  /**
   * @param {import('../python.js').Python} python
   * @param {number} timeoutMs
   * @param {Handler} handle
   * @param {(death: Error) => void} onDeath
   */
  constructor({ child, ended }, timeoutMs, handle, onDeath) {
    this.#child = child
    this.#onDeath = onDeath
    this.#channel = /** @type {import('node:stream').Duplex} */ (child.stdio[3])
    void ended.then((why) => this.#die(why))
    let partial = ''
    this.#channel.setEncoding('utf8').on('data', (text) => {
      const lines = (partial + text).split('\n')
      partial = lines.pop() ?? ''
      this.#missedBeats = 0
      try {
        for (const line of lines) this.#receive(JSON.parse(line), handle)
      } catch (error) {
        this.#die(`the Python driver broke the protocol (${error})`)
      }
    })
    this.#missedBeats = -Math.floor((START_GRACE_MS / timeoutMs) * HEARTBEATS)
    // Counted in beats, not by the clock: a suspended or blocked host is not Python's silence.
    this.#heartbeat = setInterval(() => {
      if (this.#missedBeats++ < HEARTBEATS) this.ask('ping', {}).catch(() => {})
      else this.#die(`the Python driver did not answer for ${timeoutMs} ms`)
    }, timeoutMs / HEARTBEATS).unref()
  }

  /** @param {string} method @param {object} args */
  tell(method, args) {
    this.#send({ method, args })
  }

  /** @param {string} method @param {object} args @returns {Promise<any>} */
  ask(method, args) {
    if (this.death) return Promise.reject(this.death)
    const asked = Promise.withResolvers()
    this.#asked.set(++this.#lastAsk, asked)
    this.#send({ id: this.#lastAsk, method, args })
    return asked.promise
  }

  /** Python leaves when the channel ends, after reading all that was sent. */
  async close() {
    this.#channel.end()
    const timer = setTimeout(() => this.#die('the host is closing'), EXIT_GRACE_MS)
    await this.#exited.promise
    clearTimeout(timer)
  }

  /** @param {object} message */
  #send(message) {
    if (this.#channel.writable) this.#channel.write(`${JSON.stringify(message)}\n`)
  }

  /** @param {any} message @param {Handler} handle */
  #receive({ id, method, args, value }, handle) {
    if (method !== undefined) {
      handle(method, args, (answer) => this.#send({ id, value: answer ?? null }))
    } else {
      this.#asked.get(id)?.resolve(value)
      this.#asked.delete(id)
    }
  }

  /** @param {string} why */
  #die(why) {
    if (this.death) return
    this.death = new Error(why)
    clearInterval(this.#heartbeat)
    this.#child.kill('SIGKILL')
    this.#channel.destroy()
    for (const { reject } of this.#asked.values()) reject(this.death)
    this.#exited.resolve(undefined)
    this.#onDeath(this.death)
  }
}
