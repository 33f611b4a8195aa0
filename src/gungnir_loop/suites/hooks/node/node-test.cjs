const fs = require('fs')
const path = require('path')
const { fileURLToPath } = require('url')
const { add, claim } = require('./report.cjs')

claim('node')

module.exports = async function* (events) {
  const titles = []
  const printed = new Map()
  for await (const { type, data } of events) {
    const named = data.file || data.name || ''
    const file = named.startsWith('file:') ? fileURLToPath(named) : path.resolve(named)
    if (type === 'test:stderr') printed.set(file, (printed.get(file) || '') + data.message)
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name)
    if (type !== 'test:pass' && type !== 'test:fail') continue

    const { error, type: kind } = data.details || {}
    const cause = error?.cause?.stack || error?.message
    const outcome = data.skip || data.todo ? 'skip' : type === 'test:pass' ? 'pass' : 'fail'
    if (data.nesting === 0 && path.resolve(data.name) === file) {
      // A plain script is one test. A file that declares tests and ran none has shown nothing.
      if (outcome === 'fail' || !fs.readFileSync(file, 'utf8').includes('node:test')) {
        add(file, [], outcome, printed.get(file) || cause)
      }
    } else if (
      kind !== 'suite' ||
      (outcome === 'fail' && error?.failureType !== 'subtestsFailed')
    ) {
      add(file, [...titles.slice(0, data.nesting), data.name], outcome, cause)
    }
  }
  yield ''
}
