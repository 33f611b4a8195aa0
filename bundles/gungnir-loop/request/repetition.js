// Finds a stream that repeats itself without end. It imports nothing, so plain Node can test it.

/**
 * Lengths in characters. Mirrors `REPETITION` in Python.
 * @typedef {{longestUnit: number, ofProse: number, ofAnything: number}} Rule
 */

export class Repetition {
  #rule
  #text = ''
  #unseen = 0

  /** @param {Rule} rule */
  constructor(rule) {
    this.#rule = rule
  }

  /** Whether the text, with this piece, has repeated for too long. @param {string} piece */
  isEndless(piece) {
    const { longestUnit, ofProse, ofAnything } = this.#rule
    this.#text += piece
    this.#unseen += piece.length
    if (this.#unseen < longestUnit || this.#text.length < ofProse) return false
    this.#unseen = 0
    const text = this.#text
    const period = periodOf(text.slice(-ofProse))
    if (period > longestUnit) return false
    if (isProse(text.slice(-period)) && !endsInCode(text)) return true
    const tail = text.slice(-ofAnything)
    return tail.length === ofAnything && tail.slice(period) === tail.slice(0, -period)
  }
}

/** The shortest shift that lays `text` on itself, by the prefix function. @param {string} text */
function periodOf(text) {
  const border = new Int32Array(text.length)
  for (let at = 1, length = 0; at < text.length; at++) {
    while (length > 0 && text[at] !== text[length]) length = border[length - 1]
    if (text[at] === text[length]) length++
    border[at] = length
  }
  return text.length - border[text.length - 1]
}

/** Mostly letters, and no row of a table. @param {string} unit */
function isProse(unit) {
  const letters = unit.match(/[\p{L}\p{M}]/gu)?.length ?? 0
  return 2 * letters > unit.length && !/[|\t]|<\/t[dr]>/.test(unit)
}

/** @param {string} text */
const endsInCode = (text) => (text.match(/^ *(```|~~~)/gm)?.length ?? 0) % 2 === 1
